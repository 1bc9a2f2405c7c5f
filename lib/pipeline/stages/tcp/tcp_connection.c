#include "pipeline/stages/tcp/tcp_connection.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "pipeline/wait_queue.h"

/* More in one turn would keep the worker from its packets. */
#define ADVANCES_MAX 64u

/* By default a stalled socket takes megabytes of the memory that all of the host's TCP shares. */
#define UNSENT_BYTES (32 << 10)

struct tcp_connection {
	struct fd_sink sink; /* first, as is its watch, which is the socket */
	struct fd_source source;
	struct stream *outgoing; /* the sink's; or NULL */
	struct reply_path reply_path;
	struct tcp_set *set;
	const struct addrinfo *connecting_to; /* NULL once it has connected */
	bool was_accepted;
	bool sent_fin;
	bool is_due;
	char peer[WEFT_ADDRESS_TEXT_BYTES];
	struct error_text failure; /* empty until it fails */
	LIST_ENTRY(tcp_connection) all_entry;
	TAILQ_ENTRY(tcp_connection) due_entry;
};

void
tcp_set_init(struct tcp_set *set, struct stage *stage)
{
	struct rlimit files;

	set->stage = stage;
	TAILQ_INIT(&set->due);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static void
make_due(struct tcp_connection *connection)
{
	if (connection->is_due)
		return;
	connection->is_due = true;
	connection->set->due_count++;
	TAILQ_INSERT_TAIL(&connection->set->due, connection, due_entry);
}

static void
clear_due(struct tcp_connection *connection)
{
	if (!connection->is_due)
		return;
	connection->is_due = false;
	connection->set->due_count--;
	TAILQ_REMOVE(&connection->set->due, connection, due_entry);
}

static void
on_event(struct watch *watch)
{
	make_due((struct tcp_connection *)watch);
}

static bool
has_failed(const struct tcp_connection *connection)
{
	return connection->failure.text[0] != '\0';
}

static void
fail(struct tcp_connection *connection, const char *failure)
{
	if (has_failed(connection))
		return;
	error_text_set(&connection->failure, "%s", failure);
	connection->set->reset_count++;
	connection->connecting_to = NULL;
	watch_close(&connection->sink.watch);
	if (connection->source.stream)
		stream_end(connection->source.stream, connection->failure.text);
	make_due(connection);
}

static void
report(struct tcp_connection *connection, const char *cause)
{
	if (!has_failed(connection))
		fail(connection,
		     stage_error(connection->set->stage, "%s: %s", connection->peer, cause));
}

static void
set_resets_on_close(int fd, bool resets)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ resets, 0 }, sizeof(struct linger));
}

/* Until both directions are complete a close resets, so that even a kill looks like no end. */
static int
take_socket(struct tcp_connection *connection, int fd)
{
	int error = watch_open(&connection->sink.watch, connection->set->stage, fd);

	if (error)
		return error;
	set_resets_on_close(fd, true);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ UNSENT_BYTES }, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	return 0;
}

static unsigned
push(struct tcp_connection *connection, const struct message *messages, unsigned count)
{
	/* A write would take the connect's error, and the next address would miss these bytes. */
	if (connection->connecting_to) {
		stream_park(connection->outgoing);
		return 0;
	}
	count = fd_sink_push(&connection->sink, connection->outgoing, messages, count, NULL);
	if (connection->sink.error)
		make_due(connection);
	return count;
}

static struct tcp_connection *
connection_of(struct reply_path *path)
{
	return (struct tcp_connection *)((char *)path -
					 offsetof(struct tcp_connection, reply_path));
}

static void
open_reply(struct reply_path *path, struct stream *stream)
{
	connection_of(path)->outgoing = stream;
}

static unsigned
push_reply(struct reply_path *path, const struct message *messages, unsigned count)
{
	return push(connection_of(path), messages, count);
}

static void
end_reply(struct reply_path *path)
{
	make_due(connection_of(path));
}

static struct tcp_connection *
create(struct tcp_set *set)
{
	static const struct reply_ops reply_ops = { open_reply, push_reply, end_reply };
	struct tcp_connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return NULL;
	connection->sink.is_socket = true;
	connection->sink.watch.on_event = on_event;
	connection->source.set = &set->sources;
	connection->reply_path.ops = &reply_ops;
	connection->set = set;
	LIST_INSERT_HEAD(&set->all, connection, all_entry);
	set->sources.count++;
	set->total_count++;
	return connection;
}

static void
destroy(struct tcp_connection *connection)
{
	clear_due(connection);
	LIST_REMOVE(connection, all_entry);
	connection->set->sources.count--;
	fd_source_close(&connection->source);
	watch_close(&connection->sink.watch);
	free(connection);
}

void
tcp_set_adopt(struct tcp_set *set, int fd, const char *peer)
{
	struct tcp_connection *connection = create(set);
	struct origin origin = { .stream_format = { CONTENT_BYTES, .unvouched = true,
						    .is_from_tcp = true } };

	if (!connection) {
		set_resets_on_close(fd, true);
		close(fd);
		stage_error(set->stage, "%s: out of memory", peer);
		return;
	}
	connection->was_accepted = true;
	snprintf(connection->peer, sizeof(connection->peer), "%s", peer);
	memcpy(origin.sender, connection->peer, sizeof(origin.sender));
	origin.reply_path = &connection->reply_path;

	int error = take_socket(connection, fd);

	if (error)
		report(connection, strerror(-error));
	else if (!(connection->source.stream = stream_open(set->stage, &origin, connection)))
		fail(connection, "out of memory");
}

/* Tries `address` and those after it. `error` is why the one before has failed. */
static void
connect_from(struct tcp_connection *connection, const struct addrinfo *address, int error)
{
	struct error_text cause;

	for (; address; address = address->ai_next) {
		watch_close(&connection->sink.watch);
		tcp_address_format(address->ai_addr, address->ai_addrlen, connection->peer);
		connection->connecting_to = address;
		error = -take_socket(
			connection,
			socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
		if (!error &&
		    connect(connection->sink.watch.fd, address->ai_addr, address->ai_addrlen))
			error = errno;
		if (!error || error == EINPROGRESS)
			return;
	}
	error_text_set(&cause, "cannot connect: %s", strerror(error));
	report(connection, cause.text);
}

void
tcp_set_connect(struct tcp_set *set, const struct addrinfo *addresses, struct stream *stream)
{
	struct tcp_connection *connection = create(set);

	if (!connection) {
		stream_answer(stream, stage_error(set->stage, "out of memory"));
		return;
	}
	*(struct tcp_connection **)stream->to_state = connection;
	connection->outgoing = stream;
	connection->source.stream = stream_open_bytes(set->stage, stream, true, connection);
	if (connection->source.stream)
		connect_from(connection, addresses, 0);
	else
		fail(connection, "out of memory");
}

/* The socket gives its error only once, so the sink keeps it for both directions. */
static void
take_error(struct tcp_connection *connection)
{
	struct fd_sink *sink = &connection->sink;

	if (sink->watch.has_error && !sink->error)
		getsockopt(sink->watch.fd, SOL_SOCKET, SO_ERROR, &sink->error,
			   &(socklen_t){ sizeof(sink->error) });
	sink->watch.has_error = false;
}

static void
finish_connect(struct tcp_connection *connection)
{
	int error = connection->sink.error;

	/* These two errors come only after the peer has accepted. */
	if (error && error != ECONNRESET && error != EPIPE) {
		connection->sink.error = 0;
		connect_from(connection, connection->connecting_to->ai_next, error);
	} else if (connection->sink.watch.is_writable) {
		connection->connecting_to = NULL;
	}
	if (!connection->connecting_to)
		stream_wake(connection->outgoing);
}

/* EPIPE says that the peer closed before it reset, so what it has sent is complete. */
static bool
is_reset(const struct tcp_connection *connection)
{
	return connection->sink.error && connection->sink.error != EPIPE;
}

/* Reads once, or before a reset all that the stream takes. Returns whether it read anything. */
static bool
receive(struct tcp_connection *connection)
{
	struct fd_source *source = &connection->source;
	ssize_t length = -EAGAIN;

	while (fd_source_flush(source)) {
		length = fd_source_read(source, &connection->sink.watch, FD_SOURCE_NO_PREFIX);
		if (length <= 0 || !is_reset(connection))
			break;
	}
	if (length < 0 && length != -EAGAIN)
		connection->sink.error = (int)-length;
	if (length == 0 && !is_reset(connection))
		stream_end(source->stream, NULL);
	if (is_reset(connection) || (connection->sink.error && !fd_source_is_open(source)))
		report(connection, strerror(connection->sink.error));
	return length >= 0;
}

/*
 * Whether the outgoing stream may have its answer yet. In tcp_out it waits for the incoming one,
 * which is downstream of it. In tcp_in it is the one downstream, and waits only after a reset: its
 * answer would cut off the bytes that came before that.
 */
static bool
may_answer(const struct tcp_connection *connection)
{
	const struct stream *incoming = connection->source.stream;

	if (!connection->sent_fin && !has_failed(connection))
		return false;
	return !incoming ||
	       (connection->was_accepted && (connection->outgoing->ended || !incoming->failed));
}

static void
advance_outgoing(struct tcp_connection *connection)
{
	struct stream *stream = connection->outgoing;

	if (stream->failed)
		fail(connection, stream_failure(stream));
	fd_sink_poll(&connection->sink, stream);
	if (stream->ended && !connection->sent_fin && !connection->connecting_to &&
	    !has_failed(connection)) {
		shutdown(connection->sink.watch.fd, SHUT_WR);
		connection->sent_fin = true;
	}
	if (may_answer(connection)) {
		stream_answer(stream, has_failed(connection) ? connection->failure.text : NULL);
		connection->outgoing = NULL;
	}
}

/* Returns whether it got anything done. */
static bool
advance(struct tcp_connection *connection)
{
	bool busy = false;

	take_error(connection);
	if (connection->connecting_to)
		finish_connect(connection);
	if (!connection->connecting_to && !has_failed(connection))
		busy = receive(connection);
	if (connection->outgoing)
		advance_outgoing(connection);
	if (!connection->outgoing && !connection->source.stream) {
		if (!has_failed(connection))
			set_resets_on_close(connection->sink.watch.fd, false);
		destroy(connection);
		return true;
	}
	if (busy || fd_source_needs_retry(&connection->source))
		make_due(connection);
	return busy;
}

bool
tcp_set_poll(struct stage *stage)
{
	struct tcp_set *set = stage->state;
	struct tcp_connection *next = TAILQ_FIRST(&set->due);
	bool busy = set->due_count > ADVANCES_MAX;

	for (unsigned left = MIN(set->due_count, ADVANCES_MAX); left; left--) {
		struct tcp_connection *connection = next;

		next = TAILQ_NEXT(connection, due_entry);
		clear_due(connection);
		busy |= advance(connection);
	}
	return busy;
}

void
tcp_set_reset_all(struct tcp_set *set, const char *cause)
{
	struct tcp_connection *connection;

	LIST_FOREACH(connection, &set->all, all_entry)
		report(connection, cause);
}

void
tcp_set_close(struct stage *stage)
{
	struct tcp_set *set = stage->state;

	for (struct tcp_connection *connection = LIST_FIRST(&set->all), *next; connection;
	     connection = next) {
		next = LIST_NEXT(connection, all_entry);
		destroy(connection);
	}
}

unsigned
tcp_set_counters(const struct stage *stage, struct weft_counter *counters)
{
	const struct tcp_set *set = stage->state;

	counters[0] = (struct weft_counter){ "connections", set->total_count };
	counters[1] =
		(struct weft_counter){ "open_connections", set->sources.count, .is_level = true };
	counters[2] = (struct weft_counter){ "resets", set->reset_count };
	return 3;
}

void
tcp_connection_answered(struct stage *stage, struct stream *stream)
{
	struct tcp_connection *connection = stream->from_state;

	(void)stage;
	fd_source_close(&connection->source);
	if (stream->failed)
		fail(connection, stream_failure(stream));
	make_due(connection);
}

void
tcp_connection_woken(struct stage *stage, struct stream *stream)
{
	(void)stage;
	make_due(stream->from_state);
}

unsigned
tcp_connection_push(struct stage *stage, struct stream *stream, const struct message *messages,
		    unsigned count)
{
	(void)stage;
	return push(*(struct tcp_connection **)stream->to_state, messages, count);
}

void
tcp_connection_end(struct stage *stage, struct stream *stream)
{
	(void)stage;
	make_due(*(struct tcp_connection **)stream->to_state);
}
