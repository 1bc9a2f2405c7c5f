#include "drivers/channels/channel_set.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "drivers/unix_socket.h"
#include "support/error.h"

#define IDLE_AFTER_NS (200 * US_NS)

/* A worker that polls seldom looks at one more idle member for each such time that it was away. */
#define SCAN_EVERY_NS 512

/* These keep a flood of connects or wakeups to a small part of the worker's time. */
#define SERVICE_EVERY_NS (200 * US_NS)
#define SERVICE_EVENTS 16

#define TRIM_EVERY_NS SECOND_NS

/* A bank may be kept for long, and must leave the writer most of the ring. */
#define BURST_BLOCKS 3

int
channel_set_init(struct channel_set *set)
{
	*set = (struct channel_set){ .epoll = epoll_create1(EPOLL_CLOEXEC) };
	TAILQ_INIT(&set->active);
	TAILQ_INIT(&set->idle);
	TAILQ_INIT(&set->members);
	if (set->epoll < 0)
		return error_set(-errno, "cannot make a queue's descriptor: %s", strerror(errno));

	int status = watcher_start(&set->watcher);

	if (status < 0)
		close(set->epoll);
	return status;
}

/* `news` is what a worker that does not sleep must hear of. */
static int
watch_for(struct channel_set *set, struct channel_watch *watch, uint32_t news)
{
	struct epoll_event own = { .events = EPOLLIN, .data.ptr = watch };
	struct epoll_event watchers = { .events = news | EPOLLET };

	if (epoll_ctl(set->epoll, EPOLL_CTL_ADD, watch->descriptor, &own) == 0 &&
	    epoll_ctl(set->watcher.epoll, EPOLL_CTL_ADD, watch->descriptor, &watchers) == 0)
		return 0;

	int cause = errno;

	channel_set_unwatch(set, watch);
	return -cause;
}

int
channel_set_watch(struct channel_set *set, struct channel_watch *watch)
{
	return watch_for(set, watch, EPOLLIN);
}

void
channel_set_unwatch(struct channel_set *set, struct channel_watch *watch)
{
	epoll_ctl(set->epoll, EPOLL_CTL_DEL, watch->descriptor, NULL);
	epoll_ctl(set->watcher.epoll, EPOLL_CTL_DEL, watch->descriptor, NULL);
}

static struct channel_members *
list_of(struct channel_set *set, const struct channel_member *member)
{
	if (member->state == MEMBER_ACTIVE)
		return &set->active;
	return member->state == MEMBER_IDLE ? &set->idle : NULL;
}

/* The member goes last among those of its new state. */
static __rte_noinline void
set_state(struct channel_set *set, struct channel_member *member, unsigned state)
{
	set->active_count += (state == MEMBER_ACTIVE) - (member->state == MEMBER_ACTIVE);
	if (list_of(set, member))
		TAILQ_REMOVE(list_of(set, member), member, in_state);
	member->state = state;
	if (list_of(set, member))
		TAILQ_INSERT_TAIL(list_of(set, member), member, in_state);
}

static void
activate(struct channel_set *set, struct channel_member *member)
{
	if (member->state == MEMBER_ARMED)
		channel_disarm(&member->channel);
	if (member->state == MEMBER_ARMED || member->state == MEMBER_IDLE)
		set_state(set, member, MEMBER_ACTIVE);
}

void
channel_member_wake(const struct channel_member *member)
{
	unix_send(member->socket.descriptor, "", 1, -1);
}

static void
read_socket(struct channel_set *set, struct channel_watch *watch)
{
	struct channel_member *member = (struct channel_member *)watch;
	_Alignas(uint64_t) uint8_t bytes[CHANNEL_MESSAGE_MAX_BYTES];
	int length = unix_receive(watch->descriptor, bytes, sizeof(bytes), NULL);

	activate(set, member);
	if (length > 1 && length <= (int)sizeof(bytes) && set->on_message) {
		set->on_message(set, member, bytes, length);
	} else if (length <= 0 && length != -EAGAIN) {
		member->has_hung_up = true;
		channel_set_unwatch(set, watch);
	}
}

static void
destroy(struct channel_member *member)
{
	channel_destroy(&member->channel);
	free(member);
}

int
channel_set_add(struct channel_set *set, struct channel_member *member, int socket)
{
	member->socket = (struct channel_watch){ socket, read_socket };

	int status = watch_for(set, &member->socket, EPOLLRDHUP);

	if (status < 0)
		return status;
	TAILQ_INSERT_TAIL(&set->members, member, in_set);
	set->member_count++;
	member->state = MEMBER_ARMED;
	activate(set, member);
	return 0;
}

static bool
is_held(const struct channel_member *member)
{
	return member->held[LINK_BANK_POLL] || member->held[LINK_BANK_PROGRESS];
}

void
channel_set_remove(struct channel_set *set, struct channel_member *member)
{
	if (set->next_to_scan == member)
		set->next_to_scan = TAILQ_NEXT(member, in_set);
	TAILQ_REMOVE(&set->members, member, in_set);
	set->member_count--;
	set_state(set, member, MEMBER_REMOVED);
	channel_set_unwatch(set, &member->socket);
	unix_hang_up(member->socket.descriptor);
	if (!is_held(member))
		destroy(member);
}

void
channel_set_break(struct channel_set *set, struct channel_member *member)
{
	member->channel.is_broken = true;
	activate(set, member);
}

/* A member's inputs are next to each other in a burst. */
static inline void
take_back(struct channel_burst *burst, enum link_bank bank)
{
	for (unsigned i = 0; i < burst->count; i++) {
		struct channel_member *member = burst->inputs[i].member;

		if (i + 1 < burst->count && burst->inputs[i + 1].member == member)
			continue;
		member->held[bank] = 0;
		channel_release(&member->channel, member->held[!bank]);
		if (unlikely(member->state == MEMBER_REMOVED) && !is_held(member))
			destroy(member);
	}
	burst->count = 0;
}

void
channel_set_destroy(struct channel_set *set)
{
	for (enum link_bank bank = 0; bank < LINK_BANKS; bank++)
		take_back(&set->bursts[bank], bank);
	for (struct channel_member *member = TAILQ_FIRST(&set->members), *next; member;
	     member = next) {
		next = TAILQ_NEXT(member, in_set);
		channel_set_remove(set, member);
	}
	watcher_stop(&set->watcher);
	close(set->epoll);
}

/* Returns how many sockets were ready. Each is served once, so there may be more to do. */
static int
serve_sockets(struct channel_set *set)
{
	struct epoll_event events[SERVICE_EVENTS];
	int count = epoll_wait(set->epoll, events, SERVICE_EVENTS, 0);

	for (int i = 0; i < count; i++) {
		struct channel_watch *watch = events[i].data.ptr;

		watch->on_ready(set, watch);
	}
	return count;
}

void
channel_set_service(struct channel_set *set)
{
	serve_sockets(set);
}

static void
trim(struct channel_set *set)
{
	struct channel_member *member;

	set->has_resident = false;
	TAILQ_FOREACH(member, &set->members, in_set) {
		bool had_resident = member->channel.resident;

		channel_trim(&member->channel);
		if (had_resident)
			channel_set_flush(set, member);
	}
}

static __rte_noinline void
upkeep(struct channel_set *set, uint64_t now_ns)
{
	/* Every member was armed, so the sockets tell which have input. */
	if (set->has_slept) {
		set->has_slept = false;
		set->scanned_ns = now_ns;
		if (serve_sockets(set) == SERVICE_EVENTS)
			set->scanned_ns = 0;
	}
	if (now_ns >= set->service_ns && atomic_exchange(&set->watcher.has_news, false)) {
		set->service_ns = now_ns + SERVICE_EVERY_NS;
		/* The watcher tells only of changes, so the news lasts until nothing is left. */
		if (serve_sockets(set))
			atomic_store(&set->watcher.has_news, true);
	}
	if (!watcher_runs(&set->watcher))
		atomic_store(&set->watcher.has_news, true);
	if (now_ns >= set->trim_ns) {
		set->trim_ns = now_ns + TRIM_EVERY_NS;
		trim(set);
	}
}

static inline void
scan(struct channel_set *set, uint64_t now_ns)
{
	uint64_t count = MIN(1 + (now_ns - set->scanned_ns) / SCAN_EVERY_NS, set->member_count);

	set->scanned_ns = now_ns;
	while (count--) {
		struct channel_member *member =
			set->next_to_scan ? set->next_to_scan : TAILQ_FIRST(&set->members);

		set->next_to_scan = TAILQ_NEXT(member, in_set);
		if (unlikely(channel_has_input(&member->channel)))
			activate(set, member);
	}
}

/* For an active member that has given no record. */
static __rte_noinline void
review(struct channel_set *set, struct channel_member *member, enum link_bank bank)
{
	struct channel_burst *burst = &set->bursts[bank];

	if (!member->has_hung_up && !member->channel.is_broken) {
		set_state(set, member, MEMBER_IDLE);
		return;
	}
	set_state(set, member, MEMBER_GONE);
	member->held[bank] = 1u << member->channel.reader.block;
	burst->inputs[burst->count++] = (struct channel_input){ member };
}

/* Returns true if it has stopped before the end of the member's input. */
static inline bool
read_member(struct channel_set *set, struct channel_member *member, enum link_bank bank,
	    unsigned room, uint64_t now_ns)
{
	struct channel_burst *burst = &set->bursts[bank];
	struct channel *channel = &member->channel;
	unsigned count = burst->count;
	uint32_t held = 0;
	bool is_full = false;

	while (!is_full && likely(!channel->is_broken) &&
	       channel_read(channel, &burst->inputs[count].record)) {
		burst->inputs[count++].member = member;
		held |= 1u << channel->reader.block;
		is_full = count == room || __builtin_popcount(held) > BURST_BLOCKS;
	}
	if (held) {
		burst->count = count;
		member->held[bank] = held;
		member->heard_ns = now_ns;
		return is_full || member->has_hung_up;
	}
	/* It may have followed a jump. */
	channel_release(channel, member->held[!bank]);
	if (unlikely(member->has_hung_up || channel->is_broken ||
		     now_ns - member->heard_ns > IDLE_AFTER_NS))
		review(set, member, bank);
	return false;
}

const struct channel_burst *
channel_set_receive(struct channel_set *set, enum link_bank bank, unsigned room, uint64_t now_ns,
		    bool *more_input)
{
	struct channel_burst *burst = &set->bursts[bank];
	bool has_more = false;

	/* This bank may long stay unused, and would keep idle channels' blocks resident. */
	if (unlikely(set->bursts[LINK_BANK_PROGRESS].count))
		take_back(&set->bursts[LINK_BANK_PROGRESS], LINK_BANK_PROGRESS);
	take_back(burst, bank);
	if (unlikely(atomic_load_explicit(&set->watcher.has_news, memory_order_relaxed) ||
		     set->has_slept || now_ns >= set->trim_ns))
		upkeep(set, now_ns);
	if (set->active_count != set->member_count)
		scan(set, now_ns);
	for (struct channel_member *member = TAILQ_FIRST(&set->active), *next;
	     member && burst->count < room; member = next) {
		next = TAILQ_NEXT(member, in_state);
		if (likely(now_ns >= member->paused_until_ns))
			has_more |= read_member(set, member, bank, room, now_ns);
	}
	/* Members take turns to go first, lest a busy one shut the others out. */
	if (unlikely(burst->count == room && room)) {
		struct channel_member *first = burst->inputs->member;

		has_more = true;
		if (first->state == MEMBER_ACTIVE)
			set_state(set, first, MEMBER_ACTIVE);
	}
	*more_input = has_more;
	return burst;
}

uint64_t
channel_set_prepare_sleep(struct channel_set *set)
{
	struct channel_members *const awake[] = { &set->active, &set->idle };

	serve_sockets(set);
	for (size_t i = 0; i < RTE_DIM(awake); i++) {
		for (struct channel_member *member; (member = TAILQ_FIRST(awake[i]));) {
			if (member->has_hung_up || member->channel.is_broken)
				return 0;
			set_state(set, member, MEMBER_ARMED);
			if (!channel_arm(&member->channel)) {
				activate(set, member);
				return 0;
			}
		}
	}
	set->has_slept = true;
	return set->has_resident ? set->trim_ns : NEVER;
}
