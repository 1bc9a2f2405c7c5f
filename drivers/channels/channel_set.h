/*
 * One worker's channels to other processes, and the sockets that go with them.
 *
 * A poll reads the channels that have had input lately, and looks at the idle ones in turn. So its
 * cost does not grow with them, and no writer has memory in common with another. Only a worker that
 * has gone to sleep asks writers to wake it, with a byte on the channel's socket.
 */
#ifndef DRIVERS_CHANNELS_CHANNEL_SET_H
#define DRIVERS_CHANNELS_CHANNEL_SET_H

#include <sys/queue.h>

#include "channel/channel.h"
#include "drivers/channels/watcher.h"
#include "link/link.h"

/* The longest message on a member's socket that reaches `on_message`. */
#define CHANNEL_MESSAGE_MAX_BYTES 16

struct channel_set;

/* A socket that is no member's yet, such as a listener. `on_ready` may free only its own watch. */
struct channel_watch {
	int descriptor;
	void (*on_ready)(struct channel_set *set, struct channel_watch *watch);
};

/* The start of a block from malloc(), which the set frees. */
struct channel_member {
	struct channel_watch socket;
	struct channel channel;
	uint32_t held[LINK_BANKS]; /* the blocks that each bank's records are in */
	uint64_t heard_ns;
	uint64_t paused_until_ns; /* the owner's to set: nothing is read before then */
	enum {
		MEMBER_ACTIVE, /* read in every poll */
		MEMBER_IDLE,
		MEMBER_ARMED, /* idle, and its writer will wake the worker */
		MEMBER_GONE, /* reported, and the owner's to remove */
		MEMBER_REMOVED,
	} state;
	bool has_hung_up;
	TAILQ_ENTRY(channel_member) in_set;
	TAILQ_ENTRY(channel_member) in_state;
};

TAILQ_HEAD(channel_members, channel_member);

/* A record with no data says that the member has gone, and that all it wrote has been read. */
struct channel_input {
	struct channel_member *member;
	struct channel_record record;
};

struct channel_burst {
	unsigned count;
	struct channel_input inputs[LINK_BURST];
};

struct channel_set {
	struct channel_members active, idle;
	struct channel_members members; /* all that are not removed */
	struct channel_member *next_to_scan;
	unsigned member_count;
	unsigned active_count;
	uint64_t scanned_ns;
	uint64_t service_ns; /* the earliest next look at the sockets */
	uint64_t trim_ns;
	bool has_slept;
	bool has_resident; /* a member may have memory to give back */
	int epoll; /* readable when a sleeping worker has work */
	/* For a message that is no wakeup. May be NULL. */
	void (*on_message)(struct channel_set *set, struct channel_member *member,
			   const void *bytes, size_t length);
	struct watcher watcher;
	struct channel_burst bursts[LINK_BANKS];
};

/* Sets the last error if it fails. The struct must not move afterwards. */
int channel_set_init(struct channel_set *set);

/* Removes every member. */
void channel_set_destroy(struct channel_set *set);

/* The caller fills in the watch, and closes its descriptor later. Returns 0 or a negative errno. */
int channel_set_watch(struct channel_set *set, struct channel_watch *watch);
void channel_set_unwatch(struct channel_set *set, struct channel_watch *watch);

/*
 * Takes over a member that is zeroed but for its channel, and its socket, which is not watched. A
 * negative errno leaves them the caller's.
 */
int channel_set_add(struct channel_set *set, struct channel_member *member, int socket);

/* Hangs up. Records that a bank holds stay valid, and the member with them. */
void channel_set_remove(struct channel_set *set, struct channel_member *member);

/* Has the next poll report the member as gone, without reading more of it. */
void channel_set_break(struct channel_set *set, struct channel_member *member);

/* Looks at the sockets now. A poll does that by itself when the watcher has news. */
void channel_set_service(struct channel_set *set);

/* As `prepare_sleep` in struct link_queue_ops. */
uint64_t channel_set_prepare_sleep(struct channel_set *set);

/* Takes back the bank's last burst, and reads up to `room` records. Sets `more_input`. */
const struct channel_burst *channel_set_receive(struct channel_set *set, enum link_bank bank,
						unsigned room, uint64_t now_ns, bool *more_input);

void channel_member_wake(const struct channel_member *member);

/* Call it after writing records to the member. */
static inline void
channel_set_flush(struct channel_set *set, struct channel_member *member)
{
	set->has_resident |= member->channel.resident != 0;
	if (channel_must_wake(&member->channel))
		channel_member_wake(member);
}

#endif
