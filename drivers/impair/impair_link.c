#include "drivers/impair/impair_link.h"

#include <errno.h>
#include <stdlib.h>

#include "support/error.h"

/* Odd, and unrelated to the generator's step, so that no queue replays another's draws. */
#define SEED_STEP UINT64_C(0xd1342543de82ef95)

struct impair_link {
	struct driver_link base;
	struct driver_link *inner;
	unsigned queue_count;
	struct impair queues[]; /* by id */
};

static int
claim(struct weft_link *base, link_steer *steer, struct link_queue **queue)
{
	struct impair_link *link = (struct impair_link *)base;
	struct weft_link *inner = &link->inner->link;
	struct link_queue *inner_queue;
	int status = inner->ops->claim(inner, steer, &inner_queue);

	if (status < 0)
		return status;

	struct impair *impair = &link->queues[inner_queue->id];

	status = impair_attach(impair, inner_queue);
	if (status < 0)
		inner->ops->release(inner, inner_queue);
	else
		*queue = &impair->queue;
	return status;
}

static void
release(struct weft_link *base, struct link_queue *queue)
{
	struct weft_link *inner = &((struct impair_link *)base)->inner->link;
	struct impair *impair = (struct impair *)queue;
	struct link_queue *inner_queue = impair->inner;

	impair_detach(impair);
	inner->ops->release(inner, inner_queue);
}

static int
resolve(struct weft_link *base, const char *text,
	struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	struct weft_link *inner = &((struct impair_link *)base)->inner->link;

	return inner->ops->resolve(inner, text, addresses);
}

static const struct link_ops link_ops = { .claim = claim, .release = release, .resolve = resolve };

static int
close_link(struct driver_link *base)
{
	struct impair_link *link = (struct impair_link *)base;
	int status = link->inner->close(link->inner);

	if (status == 0)
		free(link);
	return status;
}

int
impair_link_wrap(struct driver_link **link, unsigned queue_count,
		 const struct weft_impairment *impairment)
{
	struct impair_link *wrapper =
		malloc(sizeof(*wrapper) + queue_count * sizeof(struct impair));

	if (!wrapper)
		return error_set(-ENOMEM, "out of memory");
	wrapper->base = **link;
	wrapper->base.link.ops = &link_ops;
	wrapper->base.close = close_link;
	wrapper->inner = *link;
	wrapper->queue_count = queue_count;
	for (unsigned id = 0; id < queue_count; id++)
		impair_init(&wrapper->queues[id]);
	impair_link_set(&wrapper->base.link, impairment);
	*link = &wrapper->base;
	return 0;
}

bool
impair_link_is(const struct weft_link *link)
{
	return link->ops == &link_ops;
}

void
impair_link_set(struct weft_link *link, const struct weft_impairment *impairment)
{
	struct impair_link *wrapper = (struct impair_link *)link;
	struct weft_impairment own = *impairment;

	for (unsigned id = 0; id < wrapper->queue_count; id++, own.seed += SEED_STEP)
		impair_set(&wrapper->queues[id], &own);
}
