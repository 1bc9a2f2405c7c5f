/*
 * Bare UDP over loopback: datagrams hold payload and nothing else. The kernel's copies are the only
 * ones, and each of them moves a whole batch of datagrams (UDP_SEGMENT, UDP_GRO).
 *
 * A socket that is full drops what comes. So each end publishes, in shared memory, how many
 * datagrams it has read, and the other never gets further ahead than the socket holds.
 */
#include "carrier.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>

#define DATAGRAM_BYTES 1472u /* at Weft's default MTU */
#define BATCH_BYTES (44 * DATAGRAM_BYTES) /* what fits one IP packet */
#define BATCH_DATAGRAMS 64u /* UDP_SEGMENT's limit */
#define BATCHES_PER_CALL 4u

#define SOCKET_BUFFER_BYTES (1 << 20)
#define DATAGRAM_CHARGE_BYTES 2560 /* more than the kernel charges a socket for one */

struct raw_socket {
	struct carrier carrier;
	const struct station *station;
	struct traffic *traffic;
	struct lane lane; /* one for the windows of all endpoints together */
	int socket;
	bool receives;
	bool fragmented; /* a message takes several datagrams */
	uint32_t datagram_bytes;
	uint32_t batch_datagrams;
	uint32_t receive_batches; /* of short messages: no more than can be under way */

	uint64_t datagrams_sent;
	uint64_t datagrams_allowed;
	uint64_t datagrams_read;
	uint32_t socket_datagrams; /* how many a socket is sure to hold */

	/* The long message that is going out, and the one that is coming in. */
	uint8_t *unsent;
	uint32_t unsent_bytes;
	uint32_t inbox_index;
	uint32_t arrived_bytes;

	/* The first `filled` batches are ready, and the socket has taken the first `taken`. */
	unsigned filled;
	unsigned taken;
	struct mmsghdr out[BATCHES_PER_CALL];
	struct iovec out_parts[BATCHES_PER_CALL][BATCH_DATAGRAMS];
	struct mmsghdr in[BATCHES_PER_CALL];
	struct iovec in_parts[BATCHES_PER_CALL];
	uint8_t short_inboxes[BATCHES_PER_CALL][BATCH_BYTES];
};

static struct raw_socket *
raw_of(struct carrier *carrier)
{
	return (struct raw_socket *)carrier;
}

/* How many batches a call moved, given what it returned. */
static unsigned
batches_moved(struct raw_socket *raw, int result)
{
	if (result < 0 && errno != EAGAIN && errno != EINTR)
		control_fail(raw->station->control, STATUS_FAILED, "raw: the %s's socket: %s",
			     role_names[raw->station->role], strerror(errno));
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
	uint32_t size_bytes = raw->traffic->payload.size_bytes;
	unsigned count = read_batches(raw, raw->receive_batches);

	for (unsigned i = 0; i < count; i++) {
		for (uint32_t at = 0; at < raw->in[i].msg_len; at += raw->datagram_bytes) {
			uint8_t *message = raw->short_inboxes[i] + at;

			lane_received(&raw->lane, raw->traffic, message, message, size_bytes,
				      at + raw->datagram_bytes <= raw->in[i].msg_len);
			raw->datagrams_read++;
		}
	}
}

static void
receive_fragments(struct raw_socket *raw)
{
	uint32_t size_bytes = raw->traffic->payload.size_bytes;
	uint32_t missing_bytes = size_bytes - raw->arrived_bytes;
	uint8_t *inbox = traffic_inbox(raw->traffic, raw->inbox_index);
	unsigned count = MIN(MAX(missing_bytes / BATCH_BYTES, 1), BATCHES_PER_CALL);

	for (unsigned i = 0; i < count; i++)
		raw->in_parts[i] = (struct iovec){ inbox + raw->arrived_bytes + i * BATCH_BYTES,
						   MIN(missing_bytes, BATCH_BYTES) };
	count = read_batches(raw, count);
	for (unsigned i = 0; i < count; i++) {
		/* A loopback device with its offloads off cuts batches up. */
		if (raw->in_parts[i].iov_base != inbox + raw->arrived_bytes)
			memmove(inbox + raw->arrived_bytes, raw->in_parts[i].iov_base,
				raw->in[i].msg_len);
		raw->arrived_bytes += raw->in[i].msg_len;
		raw->datagrams_read += howmany(raw->in[i].msg_len, DATAGRAM_BYTES);
	}
	if (raw->arrived_bytes < size_bytes)
		return;
	lane_received(&raw->lane, raw->traffic, inbox, inbox, size_bytes, true);
	raw->arrived_bytes = 0;
	if (++raw->inbox_index == raw->station->settings->endpoints)
		raw->inbox_index = 0;
}

static void
receive(struct raw_socket *raw)
{
	uint64_t before = raw->datagrams_read;

	traffic_begin_burst(raw->traffic);
	if (raw->fragmented)
		receive_fragments(raw);
	else
		receive_messages(raw);
	if (raw->datagrams_read != before)
		atomic_store_explicit(&raw->station->control->sides[raw->station->role].raw_read,
				      raw->datagrams_read, memory_order_release);
}

/* Sending */

static uint8_t *
next_message(struct raw_socket *raw)
{
	if (raw->lane.due == 0 || !raw->traffic->sending)
		return NULL;

	uint8_t *message = payload_at(&raw->traffic->payload, raw->lane.send_position);

	lane_sent(&raw->lane, raw->traffic, 1);
	return message;
}

/* These two fill the parts of one batch, and return how many. */

static unsigned
gather_messages(struct raw_socket *raw, struct iovec *parts)
{
	unsigned count = 0;
	uint8_t *message;

	while (count < raw->batch_datagrams && (message = next_message(raw)))
		parts[count++] = (struct iovec){ message, raw->datagram_bytes };
	raw->datagrams_sent += count;
	return count;
}

static unsigned
gather_fragments(struct raw_socket *raw, struct iovec *parts)
{
	if (raw->unsent_bytes == 0) {
		raw->unsent = next_message(raw);
		if (!raw->unsent)
			return 0;
		raw->unsent_bytes = raw->traffic->payload.size_bytes;
	}

	uint32_t length = MIN(raw->unsent_bytes, BATCH_BYTES);

	parts[0] = (struct iovec){ raw->unsent, length };
	raw->unsent += length;
	raw->unsent_bytes -= length;
	raw->datagrams_sent += howmany(length, DATAGRAM_BYTES);
	return 1;
}

/* The other end's count is in its cache, so it is read only when the last reading is used up. */
static bool
has_room_for_batch(struct raw_socket *raw)
{
	const struct station *station = raw->station;
	uint64_t needed = raw->datagrams_sent + raw->batch_datagrams;

	if (needed > raw->datagrams_allowed)
		raw->datagrams_allowed =
			station->control->sides[!station->role].raw_read + raw->socket_datagrams;
	return needed <= raw->datagrams_allowed;
}

static void
fill(struct raw_socket *raw)
{
	raw->filled = raw->taken = 0;
	while (raw->filled < BATCHES_PER_CALL && has_room_for_batch(raw)) {
		struct msghdr *batch = &raw->out[raw->filled].msg_hdr;

		batch->msg_iovlen = raw->fragmented ? gather_fragments(raw, batch->msg_iov)
						    : gather_messages(raw, batch->msg_iov);
		if (batch->msg_iovlen == 0)
			break;
		raw->filled++;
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

/* The carrier */

static void
raw_turn(struct carrier *carrier)
{
	struct raw_socket *raw = raw_of(carrier);

	if (raw->receives)
		receive(raw);
	if (raw->taken == raw->filled)
		fill(raw);
	if (raw->taken < raw->filled)
		raw->taken += batches_moved(raw, write_batches(raw->socket, raw->out + raw->taken,
							       raw->filled - raw->taken));
}

/* Weft has sockets of its own, so it leaves nothing here. */
static void
raw_prepare(struct carrier *carrier)
{
	(void)carrier;
}

static void
raw_start(struct carrier *carrier, uint64_t now_ns)
{
	lane_start(&raw_of(carrier)->lane, now_ns);
}

static bool
raw_settled(struct carrier *carrier)
{
	struct raw_socket *raw = raw_of(carrier);

	return raw->unsent_bytes == 0 && raw->taken == raw->filled;
}

static void
raw_destroy(struct carrier *carrier)
{
	free(carrier);
}

static const struct carrier_ops raw_ops = {
	.prepare = raw_prepare,
	.start = raw_start,
	.turn = raw_turn,
	.settled = raw_settled,
	.destroy = raw_destroy,
};

static bool
set_option(int socket, int level, int name, int value)
{
	return setsockopt(socket, level, name, &value, sizeof(value)) == 0;
}

bool
raw_socket_pair(int sockets[ROLES])
{
	struct sockaddr_in addresses[ROLES];

	for (enum role role = 0; role < ROLES; role++) {
		struct sockaddr *address = (struct sockaddr *)&addresses[role];
		socklen_t length = sizeof(addresses[role]);

		addresses[role] = (struct sockaddr_in){ .sin_family = AF_INET,
							.sin_addr = { htonl(INADDR_LOOPBACK) } };
		sockets[role] = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
		if (sockets[role] < 0 ||
		    !set_option(sockets[role], SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES) ||
		    bind(sockets[role], address, length) < 0 ||
		    getsockname(sockets[role], address, &length) < 0)
			return false;
	}
	for (enum role role = 0; role < ROLES; role++)
		if (connect(sockets[role], (struct sockaddr *)&addresses[!role],
			    sizeof(addresses[!role])) < 0)
			return false;
	return true;
}

static bool
configure_socket(struct raw_socket *raw)
{
	int buffer_bytes;
	socklen_t length = sizeof(buffer_bytes);

	if (getsockopt(raw->socket, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, &length) < 0)
		return false;
	/* Both sockets are alike. The kernel is late to give back up to a quarter of a buffer. */
	raw->socket_datagrams = buffer_bytes / 4 * 3 / DATAGRAM_CHARGE_BYTES;
	if (raw->socket_datagrams < raw->batch_datagrams) {
		errno = ENOBUFS;
		return false;
	}
	/* A lone datagram is quicker without. */
	if (!raw->fragmented && raw->lane.window == 1)
		return true;
	return set_option(raw->socket, SOL_UDP, UDP_SEGMENT, (int)raw->datagram_bytes) &&
	       set_option(raw->socket, SOL_UDP, UDP_GRO, true);
}

struct carrier *
raw_socket_create(const struct station *station, struct traffic *traffic)
{
	const struct settings *settings = station->settings;
	bool stream = settings->mode == MODE_STREAM;
	uint32_t window = stream ? 0 : settings->window * settings->endpoints;
	struct raw_socket *raw = calloc(1, sizeof(*raw));

	if (!raw) {
		control_fail(station->control, STATUS_FAILED, "raw: out of memory");
		return NULL;
	}
	raw->carrier.ops = &raw_ops;
	raw->station = station;
	raw->traffic = traffic;
	raw->socket = station->raw_socket;
	raw->receives = !stream || station->role == ROLE_SERVER;
	raw->fragmented = settings->size_bytes > DATAGRAM_BYTES;
	/* Empty datagrams cannot be batched, so an empty message takes a byte. */
	raw->datagram_bytes = MIN(MAX(settings->size_bytes, 1), DATAGRAM_BYTES);
	raw->batch_datagrams = MIN(BATCH_BYTES / raw->datagram_bytes, BATCH_DATAGRAMS);
	raw->receive_batches =
		stream ? BATCHES_PER_CALL
		       : MIN(howmany(window, raw->batch_datagrams), BATCHES_PER_CALL);
	for (unsigned i = 0; i < BATCHES_PER_CALL; i++) {
		raw->out[i].msg_hdr.msg_iov = raw->out_parts[i];
		raw->in[i].msg_hdr =
			(struct msghdr){ .msg_iov = &raw->in_parts[i], .msg_iovlen = 1 };
		raw->in_parts[i] = (struct iovec){ raw->short_inboxes[i], BATCH_BYTES };
	}
	lane_init(&raw->lane, traffic, 0, window);
	if (!configure_socket(raw)) {
		control_fail(station->control, STATUS_FAILED, "raw: cannot set up a socket: %s",
			     strerror(errno));
		free(raw);
		return NULL;
	}
	return &raw->carrier;
}
