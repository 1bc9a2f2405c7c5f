/* What a driver gives a tap (weft_tap.h), and the buffer in which its input waits. */
#ifndef TAP_TAP_H
#define TAP_TAP_H

#include <net/if.h>
#include <pthread.h>
#include <stdatomic.h>

#include <weft_tap.h>

#include "link/address.h"

/* A tap's options, parsed and defaulted. An address that was not given is "any". */
struct link_tap_config {
	bool frames;
	bool receives;
	bool sends;
	uint8_t ttl;
	uint16_t port;
	struct link_address group, source, destination;
};

/* A caller's struct weft_tap_options, parsed. */
struct tap_options {
	struct link_tap_config config;
	uint64_t buffer_bytes;
	const char *name; /* `to`, if that has yet to be looked up */
};

/* -EINVAL sets the last error and the option at fault. */
int tap_options_read(struct tap_options *ours, const struct weft_tap_options *theirs,
		     const char **member);

struct link_tap;

/* Owning worker only. `send` and `flush` answer as the public calls do. */
struct link_tap_ops {
	/* Moves input to the buffer. NULL if the link's queues do that. */
	void (*fill)(struct link_tap *tap);
	int (*send)(struct link_tap *tap, const struct weft_packet *packets, unsigned count,
		    uint64_t now_ns);
	int (*flush)(struct link_tap *tap);
	/* These two are for a tap that receives, until it has stopped. */
	void (*count_losses)(struct link_tap *tap, uint64_t now_ns);
	void (*stop)(struct link_tap *tap, uint64_t now_ns);
	/* Frees what the driver has allocated, this struct included. */
	void (*close)(struct link_tap *tap);
};

/* Packets in order of arrival, each in one piece. */
struct link_tap_buffer {
	uint8_t *bytes;
	size_t capacity;
	size_t oldest, next; /* offsets */
	size_t wrap; /* where the older packets end while the newer start again from 0; or 0 */
	_Atomic uint64_t arrived;
	uint64_t consumed;
	struct weft_tap_losses losses;
};

/* Drivers embed it. */
struct link_tap {
	const struct link_tap_ops *ops;
	struct link_tap_config config;
	struct link_tap_buffer *buffer; /* the opener's */
	pthread_mutex_t *lock; /* over the buffer, if other workers add to it; or NULL */
	int descriptor; /* readable when `fill` has work, or -1 */
	char interface[IF_NAMESIZE]; /* the kernel's on which it has joined its group, or empty */
};

static inline void
link_tap_lock(pthread_mutex_t *lock)
{
	if (lock)
		pthread_mutex_lock(lock);
}

static inline void
link_tap_unlock(pthread_mutex_t *lock)
{
	if (lock)
		pthread_mutex_unlock(lock);
}

/* Copies the packet in, or counts it as lost. */
void link_tap_buffer_add(struct link_tap_buffer *buffer, const struct weft_packet *packet);

unsigned link_tap_buffer_peek(const struct link_tap_buffer *buffer, struct weft_packet *packets,
			      unsigned capacity);
void link_tap_buffer_consume(struct link_tap_buffer *buffer, unsigned count);

/* Needs no lock in the owning worker. */
static inline uint64_t
link_tap_buffer_count(const struct link_tap_buffer *buffer)
{
	return atomic_load_explicit(&buffer->arrived, memory_order_relaxed) - buffer->consumed;
}

/* -EINVAL, with the last error and `member` set, if an address is not of this family. */
int link_tap_check_family(const struct link_tap_config *config, int family, const char **member);

#endif
