#include "pipeline/stages/shared/relay.h"

void
relay_open(struct stage *stage, struct stream *stream)
{
	struct relay *relay = stream->to_state;
	struct origin origin = stream->origin;

	if (!stage->next)
		return;
	if (origin.life == DATA_LENT)
		origin.life = DATA_TRANSIENT;
	relay->onward = stream_open(stage, &origin, stream);
	if (relay->onward)
		relay->onward->first = stream->first;
	else
		stream_answer(stream, "out of memory");
}

void
relay_conclude(struct stream *stream, const char *failure)
{
	if (relay_onward(stream))
		stream_end(relay_onward(stream), failure);
	else
		stream_answer(stream, failure);
}

void
relay_end(struct stage *stage, struct stream *stream)
{
	(void)stage;
	relay_conclude(stream, stream_failure(stream));
}

void
relay_dropped(struct stage *stage, struct stream *stream)
{
	(void)stage;
	if (relay_onward(stream))
		stream_set_drops(relay_onward(stream), stream->drops);
}

void
relay_answered(struct stage *stage, struct stream *onward)
{
	(void)stage;
	stream_answer(onward->from_state, stream_failure(onward));
}

uint64_t
relay_consumed(struct stage *stage, struct stream *stream)
{
	struct relay *relay = stream->to_state;
	struct stream *onward = relay->onward;

	(void)stage;
	if (!onward)
		return stream->taken;
	/* A failed stream swallows messages without counting them. */
	if (onward->failed || stream_consumed(onward) < relay->checkpoint.awaited)
		return stream->consumed;
	if (onward->consumed == onward->taken)
		return stream->taken;

	uint64_t consumed = MAX(relay->checkpoint.taken, stream->consumed);

	relay->checkpoint = (struct checkpoint){ stream->taken, onward->taken };
	return consumed;
}
