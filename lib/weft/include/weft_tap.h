/*
 * Taps: plain UDP datagrams or raw Ethernet frames on a link, beside Weft's own traffic.
 *
 * Nothing on a tap is acknowledged or repaired, and a link's impairment does not apply. A packet
 * is delivered whole or counted as lost. A tap belongs to its worker, and is used under the same
 * rules: the worker must be polled for it to move, and weft_wait() returns for its input.
 */
#ifndef WEFT_TAP_H
#define WEFT_TAP_H

#include <weft.h>

#ifdef __cplusplus
extern "C" {
#endif

struct weft_tap;

/* The longest datagram that can be sent. Those beyond the MTU travel as IP fragments. */
#define WEFT_DATAGRAM_MAX 65507

struct weft_tap_options {
	size_t size;
	/* For what has been received and not consumed: 128 KiB to 64 GiB, default 16 MiB. */
	uint64_t buffer_bytes;
	/* UDP, on any link. It needs `port`, `to` or both. */
	const char *group; /* receive what is sent to this multicast group, and join it */
	const char *source; /* of the group: only from this host */
	const char *to; /* send to this "address:port": a host, a group or a broadcast address */
	uint16_t port; /* receive on this port */
	uint8_t ttl; /* default 1 to a group, otherwise 64 */
	/* Or frames, on an ethdev or ring link: with their VLAN tags, and without their CRC. */
	bool capture; /* receive a copy of every frame, promiscuously */
	bool inject; /* send frames as they are */
};

/* So many bytes before a received packet's data are the caller's to write a header into. */
#define WEFT_PACKET_HEADROOM 16

struct weft_packet {
	const void *data;
	uint64_t time_ns; /* of its arrival, since 1970 */
	uint32_t length;
	/* A datagram's sender. IPv4 is mapped, as ::ffff:a.b.c.d. */
	uint16_t port;
	uint16_t reserved; /* 0 */
	uint8_t address[16];
};

/* Packets that were, or may have been, for the tap, from its opening until it stopped. */
struct weft_tap_losses {
	size_t size;
	uint64_t buffer_full; /* the newest gives way */
	uint64_t missed; /* by the device, which cannot tell whose they were */
	uint64_t socket_overflow;
	uint64_t oversize; /* frames beyond the link's MTU */
	uint64_t incomplete; /* datagrams whose fragments did not all come */
	uint64_t damaged;
};

/*
 * Checks the options against a link's, without the EAL or a device, and looks up no name.
 * -EINVAL sets the last error and, unless NULL, `member` to the name of the option at fault.
 */
int weft_tap_check(const struct weft_link_options *link, const struct weft_tap_options *options,
		   const char **member);

/*
 * The options are not used after the call, and looking up a name may block. -EADDRINUSE if the
 * port is taken; taps on groups may share one. -EBUSY if the link has all its workers.
 */
int weft_tap_open(struct weft_worker *worker, struct weft_link *link,
		  const struct weft_tap_options *options, struct weft_tap **tap);

/* The kernel's interface on which the tap has joined its group, or NULL. It lives as long. */
const char *weft_tap_interface(const struct weft_tap *tap);

/*
 * Shows the oldest packets in the buffer and returns how many. They stay there, and valid, until
 * they are consumed. Call it after each poll, even with no capacity: it also empties a socket.
 */
unsigned weft_tap_receive(struct weft_tap *tap, struct weft_packet *packets, unsigned capacity);

/* Frees the oldest `count` packets. */
void weft_tap_consume(struct weft_tap *tap, unsigned count);

/*
 * Takes in what has already arrived, then nothing more, and leaves the group. The buffer can still
 * be read, and the losses are final.
 */
void weft_tap_stop(struct weft_tap *tap);

/* Set losses->size first. It may ask the kernel or the device, so not for every poll. */
int weft_tap_losses(struct weft_tap *tap, struct weft_tap_losses *losses);

/*
 * Sends copies of the packets' `data` and `length`, and returns how many were accepted. If the
 * first is refused, returns why, and but for -EAGAIN sets the last error:
 *
 *   -EAGAIN        the next hop is being looked for, or the device is full; poll and try again
 *   -EMSGSIZE      too long, or for a frame shorter than its Ethernet header
 *   -EHOSTUNREACH  the destination or the next hop does not answer
 *   -EINVAL        the tap has neither `to` nor `inject`
 *
 * or what else the kernel says of a socket. That nobody listens at the destination is no error.
 */
int weft_tap_send(struct weft_tap *tap, const struct weft_packet *packets, unsigned count);

/*
 * 0 once all that was accepted has left, and until then -EAGAIN: poll and ask again. Any other
 * error, with the last error set, means that some of it never will.
 */
int weft_tap_flush(struct weft_tap *tap);

/* Frees the tap with what it holds. Destroying its worker does the same. */
void weft_tap_close(struct weft_tap *tap);

#ifdef __cplusplus
}
#endif

#endif
