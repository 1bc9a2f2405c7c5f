#include "pipeline/plan/plan.h"
#include "pipeline/stages/tcp/tcp_connection.h"

struct tcp_out_options {
	const char *to;
};

static const struct option_spec tcp_out_options[] = {
	{ "to", OPTION_TEXT, offsetof(struct tcp_out_options, to), .required = true,
	  .help = "the server's address or name, and port, as in 127.0.0.1:6379; or a port on "
		  "loopback" },
	{ 0 },
};

struct tcp_out {
	struct tcp_set connections;
	struct addrinfo *addresses;
};

static int
tcp_out_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	const struct tcp_out_options *options = stage->options;

	if (plan_stage_is_last(stage))
		return plan_refuse_lost_replies(stage, problem);
	stage->is_tcp = true;
	traffic_make_bytes(traffic, FD_SOURCE_READ_BYTES);
	return tcp_address_check(options->to, json_path_key(stage->path, "to"), problem);
}

static int
tcp_out_start(struct stage *stage, struct error_text *problem)
{
	const struct tcp_out_options *options = stage->options;
	struct tcp_out *tcp_out = stage->state;

	tcp_set_init(&tcp_out->connections, stage);
	tcp_out->addresses = tcp_address_lookup(options->to, problem);
	return tcp_out->addresses ? 0 : -1;
}

static unsigned
tcp_out_contents(const void *options)
{
	(void)options;
	return CONTENT_UNFRAMED;
}

static void
tcp_out_open(struct stage *stage, struct stream *stream)
{
	struct tcp_out *tcp_out = stage->state;

	if (stream->origin.stream_format.wants_receipts)
		stream_refuse(stream, "it has reconnect, which needs a receipt for each message, "
				      "and a TCP server gives none");
	else
		tcp_set_connect(&tcp_out->connections, tcp_out->addresses, stream);
}

static void
tcp_out_close(struct stage *stage)
{
	struct tcp_out *tcp_out = stage->state;

	tcp_set_close(stage);
	if (tcp_out->addresses)
		freeaddrinfo(tcp_out->addresses);
}

const struct stage_type tcp_out_stage = {
	.name = "tcp_out",
	.help = "a middle stage that makes a TCP connection for each sender, and passes on what "
		"the server sends",
	/* As a sink it is refused by its check, which can say what to add. */
	.roles = STAGE_MIDDLE | STAGE_SINK,
	.options = tcp_out_options,
	.options_bytes = sizeof(struct tcp_out_options),
	.state_bytes = sizeof(struct tcp_out),
	.stream_state_bytes = sizeof(void *),
	.check = tcp_out_check,
	.start = tcp_out_start,
	.close = tcp_out_close,
	.poll = tcp_set_poll,
	.open = tcp_out_open,
	.push = tcp_connection_push,
	.end = tcp_connection_end,
	.contents = tcp_out_contents,
	.answered = tcp_connection_answered,
	.woken = tcp_connection_woken,
	.counters = tcp_set_counters,
};
