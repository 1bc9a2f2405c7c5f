#include "transport/rx/receive_flow.h"

static const struct receive_extra no_extra;
#define NO_EXTRA ((struct receive_extra *)&no_extra)

void
receive_flow_init(struct receive_flow *flow, struct transport *transport, unsigned priority,
		  uint32_t window_bytes)
{
	*flow = (struct receive_flow){ .extra = NO_EXTRA,
				       .echo = WIRE_ORIGIN - 1,
				       .sack_from = WIRE_ORIGIN,
				       .priority = priority };
	window_init(&flow->window, WIRE_ORIGIN);
	credit_init(&flow->credit, &transport->budget, window_bytes);
	TAILQ_INIT(&flow->backlog);
}

bool
receive_extra_claim(struct transport *transport, struct receive_flow *flow)
{
	if (flow->extra != NO_EXTRA)
		return true;

	struct receive_extra *extra = pool_allocate(&transport->pool, sizeof(*extra));

	if (!extra)
		return false;
	*extra = (struct receive_extra){ .flow = flow };
	TAILQ_INIT(&extra->retained);
	flow->extra = extra;
	return true;
}

void
receive_flow_trim(struct transport *transport, struct receive_flow *flow)
{
	struct receive_extra *extra = flow->extra;

	window_trim(&flow->window, &transport->window_allocator);
	if (extra != NO_EXTRA && extra->incoming.state == LONG_NONE && !extra->long_delivered &&
	    !extra->parts && TAILQ_EMPTY(&extra->retained)) {
		pool_release(&transport->pool, extra, sizeof(*extra));
		flow->extra = NO_EXTRA;
	}
}
