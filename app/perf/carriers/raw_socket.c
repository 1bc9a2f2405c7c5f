/*
 * Bare UDP: datagrams hold payload and nothing else. The kernel's copies are the only ones, and
 * each of them moves a whole batch of datagrams (UDP_SEGMENT, UDP_GRO).
 *
 * A socket that is full drops what comes. So on one host each end publishes, in shared memory, how
 * many datagrams it has read, and the other never gets further ahead than the socket holds.
 */
#include "app/perf/carriers/raw.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_common.h>

#include "app/perf/control/control_channel.h"

#define BATCH_FULL_DATAGRAMS 44u /* what fits one IP packet */
#define BATCH_BYTES (BATCH_FULL_DATAGRAMS * RAW_DATAGRAM_BYTES)
#define MERGED_BYTES_MAX (64 * KIB) /* of what UDP_GRO hands over at once */
#define BATCH_DATAGRAMS 64u /* UDP_SEGMENT's limit */
#define BATCHES_PER_CALL 4u
#define DRAIN_CALLS_MAX 10000u

#define DATAGRAM_CHARGE_BYTES 2560 /* more than the kernel charges for a datagram */

struct raw_socket {
	struct raw base;
	int socket;
	bool fragmented; /* a message takes several datagrams */
	uint32_t datagram_bytes;
	uint32_t batch_datagrams;
	uint32_t receive_batches; /* of short messages: no more than can be under way */

	uint64_t datagrams_sent;
	uint64_t datagrams_allowed;
	uint64_t datagrams_read;
	uint32_t socket_datagrams; /* how many a socket is sure to hold */

	/* `filled` and `taken` count these batches. */
	struct mmsghdr out[BATCHES_PER_CALL];
	struct iovec out_parts[BATCHES_PER_CALL][BATCH_DATAGRAMS];
	struct mmsghdr in[BATCHES_PER_CALL];
	struct iovec in_parts[BATCHES_PER_CALL];
	uint8_t short_inboxes[BATCHES_PER_CALL][MERGED_BYTES_MAX];
};

static struct raw_socket *
raw_of(struct carrier *carrier)
{
	return (struct raw_socket *)carrier;
}

static bool
set_option(int socket, int level, int name, int value)
{
	return setsockopt(socket, level, name, &value, sizeof(value)) == 0;
}

static void
take_error(struct raw_socket *raw)
{
	/* On a real network these errors only mean that a datagram is lost. */
	if (raw->base.test->channel &&
	    (errno == ECONNREFUSED || errno == EHOSTUNREACH || errno == ENOBUFS))
		return;
	/* Older kernels refuse batches for an interface that cannot make checksums. */
	if (raw->base.test->channel && errno == EIO && raw->batch_datagrams > 1) {
		set_option(raw->socket, SOL_UDP, UDP_SEGMENT, 0);
		raw->batch_datagrams = 1;
		raw->base.taken = raw->base.filled;
		return;
	}
	control_fail(raw->base.test->control, STATUS_FAILED, "raw: the %s's socket: %s",
		     role_names[raw->base.test->role], strerror(errno));
}

/* How many batches a call moved, given what it returned. */
static unsigned
batches_moved(struct raw_socket *raw, int result)
{
	if (result < 0 && errno != EAGAIN && errno != EINTR)
		take_error(raw);
	return MAX(result, 0);
}

/* Receiving */

/* For one batch, the plain call is the quicker. */
static unsigned
read_batches(struct raw_socket *raw, unsigned count)
{
	if (count > 1)
		return batches_moved(raw, recvmmsg(raw->socket, raw->in, count, 0, NULL));

	ssize_t length = recv(raw->socket, raw->in_parts[0].iov_base, raw->in_parts[0].iov_len, 0);

	raw->in[0].msg_len = length;
	return batches_moved(raw, length < 0 ? -1 : 1);
}

/* Short messages are checked where the kernel has put them. */
static void
receive_messages(struct raw_socket *raw)
{
	uint32_t size_bytes = raw->base.traffic->payload.size_bytes;
	unsigned count = read_batches(raw, raw->receive_batches);

	for (unsigned i = 0; i < count; i++) {
		for (uint32_t at = 0; at < raw->in[i].msg_len; at += raw->datagram_bytes) {
			uint8_t *message = raw->short_inboxes[i] + at;

			sequence_received(&raw->base.sequence, raw->base.traffic, message, message,
					  size_bytes,
					  at + raw->datagram_bytes <= raw->in[i].msg_len);
			raw->datagrams_read++;
		}
	}
}

static void
receive_fragments(struct raw_socket *raw)
{
	uint32_t size_bytes = raw->base.traffic->payload.size_bytes;
	uint32_t missing_bytes = size_bytes - raw->base.arrived_bytes;
	uint8_t *inbox = traffic_inbox(raw->base.traffic, raw->base.inbox_index);
	unsigned count = MIN(MAX(missing_bytes / BATCH_BYTES, 1), BATCHES_PER_CALL);

	for (unsigned i = 0; i < count; i++)
		raw->in_parts[i] =
			(struct iovec){ inbox + raw->base.arrived_bytes + i * BATCH_BYTES,
					MIN(missing_bytes, BATCH_BYTES) };
	count = read_batches(raw, count);
	for (unsigned i = 0; i < count; i++) {
		/* A loopback device with its offloads off cuts batches up. */
		if (raw->in_parts[i].iov_base != inbox + raw->base.arrived_bytes)
			memmove(inbox + raw->base.arrived_bytes, raw->in_parts[i].iov_base,
				raw->in[i].msg_len);
		raw->base.arrived_bytes += raw->in[i].msg_len;
		raw->datagrams_read += howmany(raw->in[i].msg_len, RAW_DATAGRAM_BYTES);
	}
	if (raw->base.arrived_bytes == size_bytes)
		raw_message_arrived(&raw->base, true);
}

/* With losses nothing tells where a batch belongs, so it stays where the kernel has put it. */
static unsigned
receive_remote(struct raw *base, struct rte_mbuf **spent __rte_unused)
{
	struct raw_socket *raw = raw_of(&base->carrier);
	unsigned count = read_batches(raw, raw->receive_batches);

	traffic_begin_burst(raw->base.traffic);
	for (unsigned i = 0; i < count; i++) {
		uint8_t *batch = raw->short_inboxes[i];
		uint32_t length = raw->in[i].msg_len;

		if (raw->fragmented)
			raw_bytes_arrived(&raw->base, length);
		for (uint32_t at = 0; !raw->fragmented && at < length; at += raw->datagram_bytes)
			raw_datagram_arrived(&raw->base, batch + at, batch + at,
					     MIN(length - at, raw->datagram_bytes));
	}
	return 0;
}

static unsigned
receive_local(struct raw *base, struct rte_mbuf **spent __rte_unused)
{
	struct raw_socket *raw = raw_of(&base->carrier);
	uint64_t before = raw->datagrams_read;

	traffic_begin_burst(raw->base.traffic);
	if (raw->fragmented)
		receive_fragments(raw);
	else
		receive_messages(raw);
	if (raw->datagrams_read != before)
		atomic_store_explicit(
			&raw->base.test->control->roles[raw->base.test->role].raw_read,
			raw->datagrams_read, memory_order_release);
	return 0;
}

/* Sending */

/* These two fill the parts of one batch, and return how many. */

static unsigned
gather_messages(struct raw_socket *raw, struct iovec *parts)
{
	unsigned count = 0;
	uint8_t *message;

	while (count < raw->batch_datagrams && (message = raw_next_message(&raw->base)))
		parts[count++] = (struct iovec){ message, raw->datagram_bytes };
	raw->datagrams_sent += count;
	return count;
}

static unsigned
gather_fragments(struct raw_socket *raw, struct iovec *parts)
{
	if (raw->base.unsent_bytes == 0 && !raw_begin_message(&raw->base))
		return 0;

	uint32_t length = MIN(raw->base.unsent_bytes, raw->batch_datagrams * raw->datagram_bytes);

	parts[0] = (struct iovec){ raw_take_bytes(&raw->base, length), length };
	raw->datagrams_sent += howmany(length, RAW_DATAGRAM_BYTES);
	return 1;
}

/* The other end's count is in its cache, so it is read only when the last reading is used up. */
static bool
has_room_for_batch(struct raw_socket *raw)
{
	const struct test_context *test = raw->base.test;
	uint64_t needed = raw->datagrams_sent + raw->batch_datagrams;

	if (needed > raw->datagrams_allowed)
		raw->datagrams_allowed =
			test->control->roles[!test->role].raw_read + raw->socket_datagrams;
	return needed <= raw->datagrams_allowed;
}

static void
fill(struct raw *base)
{
	struct raw_socket *raw = raw_of(&base->carrier);

	while (raw->base.filled < BATCHES_PER_CALL && has_room_for_batch(raw)) {
		struct msghdr *batch = &raw->out[raw->base.filled].msg_hdr;

		batch->msg_iovlen = raw->fragmented ? gather_fragments(raw, batch->msg_iov)
						    : gather_messages(raw, batch->msg_iov);
		if (batch->msg_iovlen == 0)
			break;
		raw->base.filled++;
	}
}

static int
write_batches(int socket, struct mmsghdr *batches, unsigned count)
{
	const struct iovec *part = batches->msg_hdr.msg_iov;

	if (count > 1 || batches->msg_hdr.msg_iovlen > 1)
		return sendmmsg(socket, batches, count, 0);
	return send(socket, part->iov_base, part->iov_len, 0) < 0 ? -1 : 1;
}

static inline void
flush(struct raw *base, struct rte_mbuf **spent __rte_unused, unsigned spent_count __rte_unused)
{
	struct raw_socket *raw = raw_of(&base->carrier);

	if (base->filled == 0)
		return;

	unsigned count = batches_moved(raw, write_batches(raw->socket, raw->out + raw->base.taken,
							  raw->base.filled - raw->base.taken));

	base->taken += count;
	if (base->taken == base->filled)
		base->taken = base->filled = 0;
}

/* Either kind of carrier */

static struct carrier *
abandon(struct raw_socket *raw)
{
	control_fail(raw->base.test->control, STATUS_FAILED, "raw: cannot set up a socket: %s",
		     strerror(errno));
	raw->base.carrier.ops->destroy(&raw->base.carrier);
	return NULL;
}

static bool
set_up_batches(struct raw_socket *raw, uint32_t least_bytes, uint32_t most_bytes)
{
	uint32_t size_bytes = raw->base.traffic->payload.size_bytes;
	uint32_t window = raw->base.sequence.window;

	raw->fragmented = size_bytes > most_bytes;
	raw->datagram_bytes = MIN(MAX(size_bytes, least_bytes), most_bytes);
	raw->batch_datagrams =
		MIN(BATCH_FULL_DATAGRAMS * most_bytes / raw->datagram_bytes, BATCH_DATAGRAMS);
	raw->receive_batches =
		window && !raw->fragmented
			? MIN(howmany(window, raw->batch_datagrams), BATCHES_PER_CALL)
			: BATCHES_PER_CALL;
	for (unsigned i = 0; i < BATCHES_PER_CALL; i++) {
		raw->out[i].msg_hdr.msg_iov = raw->out_parts[i];
		raw->in[i].msg_hdr =
			(struct msghdr){ .msg_iov = &raw->in_parts[i], .msg_iovlen = 1 };
		raw->in_parts[i] = (struct iovec){ raw->short_inboxes[i], MERGED_BYTES_MAX };
	}

	/* A lone datagram is quicker without UDP_SEGMENT and UDP_GRO. */
	bool batched = raw->fragmented || window != 1;

	return set_option(raw->socket, SOL_UDP, UDP_SEGMENT,
			  batched ? (int)raw->datagram_bytes : 0) &&
	       set_option(raw->socket, SOL_UDP, UDP_GRO, batched);
}

/* On one host */

static void
local_turn(struct carrier *carrier)
{
	raw_turn(carrier, receive_local, fill, flush);
}

/* Weft has sockets of its own, so it leaves nothing here. */
static void
local_prepare(struct carrier *carrier)
{
	(void)carrier;
}

static const struct carrier_ops local_ops = {
	.prepare = local_prepare,
	.start = raw_start,
	.turn = local_turn,
	.settled = raw_settled,
	.destroy = raw_free,
};

/* Both sockets are alike. The kernel is late to give back up to a quarter of a buffer. */
static bool
measure_socket(struct raw_socket *raw)
{
	int buffer_bytes;
	socklen_t length = sizeof(buffer_bytes);

	if (getsockopt(raw->socket, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, &length) < 0)
		return false;
	raw->socket_datagrams = buffer_bytes / 4 * 3 / DATAGRAM_CHARGE_BYTES;
	errno = ENOBUFS;
	return raw->socket_datagrams >= raw->batch_datagrams;
}

struct carrier *
raw_socket_create(const struct test_context *test, struct traffic *traffic)
{
	struct raw_socket *raw = raw_allocate(sizeof(*raw), &local_ops, test, traffic);

	if (!raw)
		return NULL;
	raw->socket = test->raw_socket;
	test->control->roles[test->role].raw_read = 0;
	/* Empty datagrams cannot be batched, so an empty message takes a byte. */
	if (!set_up_batches(raw, 1, RAW_DATAGRAM_BYTES) || !measure_socket(raw))
		return abandon(raw);
	return &raw->base.carrier;
}

/* Between two hosts */

static void
remote_turn(struct carrier *carrier)
{
	raw_turn(carrier, receive_remote, fill, flush);
}

/* Discards datagrams that came too late for the last slice, which counted them as lost. */
static void
remote_prepare(struct carrier *carrier)
{
	struct raw_socket *raw = raw_of(carrier);

	for (unsigned i = 0; i < DRAIN_CALLS_MAX && read_batches(raw, BATCHES_PER_CALL) > 0; i++)
		continue;
	raw_forget_losses(&raw->base);
}

static void
remote_set_peer_port(struct carrier *carrier, uint16_t peer_port)
{
	struct raw_socket *raw = raw_of(carrier);

	batches_moved(raw, udp_connect(raw->socket, &raw->base.peer, peer_port));
}

static void
remote_destroy(struct carrier *carrier)
{
	if (raw_of(carrier)->socket >= 0)
		close(raw_of(carrier)->socket);
	raw_free(carrier);
}

static const struct carrier_ops remote_ops = {
	.prepare = remote_prepare,
	.start = raw_start,
	.turn = remote_turn,
	.settled = raw_settled,
	.destroy = remote_destroy,
	.set_peer_port = remote_set_peer_port,
};

struct carrier *
raw_socket_create_remote(const struct test_context *test, struct traffic *traffic, uint16_t *port)
{
	struct raw_socket *raw = raw_allocate(sizeof(*raw), &remote_ops, test, traffic);

	if (!raw)
		return NULL;
	*port = test->channel->raw_port;
	raw->socket = udp_open(test->channel->own_address, &raw->base.peer, port);
	raw->datagrams_allowed = UINT64_MAX;
	if (raw->socket < 0 ||
	    !set_up_batches(raw, RAW_REMOTE_MIN_BYTES, raw_remote_datagram_bytes(&raw->base)))
		return abandon(raw);
	return &raw->base.carrier;
}
