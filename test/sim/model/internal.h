/* What the parts of the model use of each other. */
#ifndef SIM_MODEL_INTERNAL_H
#define SIM_MODEL_INTERNAL_H

#include <errno.h>

#include "test/sim/model/content.h"
#include "test/sim/model/model.h"

static inline uint64_t
message_key(const struct party *sender, unsigned priority, uint64_t number)
{
	return (uint64_t)sender->number << 41 | (uint64_t)priority << 40 | number;
}

/* Call it after each turn. */
void app_check_caches(const struct app *app);

struct party *party_accept(struct app *app, struct weft_endpoint *endpoint);
void party_handle(struct party *party, struct weft_event *event);

/* The handle is gone, and with it the library's right to the party's memory. */
void party_abandon(struct party *party);
void party_check_at_end(const struct party *party);
bool party_has_failed(struct party *party);

/* Has it act again by itself, within its habit of dawdling. */
void party_dawdle(struct party *party);

void sender_pump(struct party *party);
void sender_handle(struct party *party, const struct weft_event *event);
void sender_check_all_reported(struct party *party);
void sender_take_back(struct party *party);

void receiver_handle(struct party *party, struct weft_event *event);
void receiver_catch_up(struct party *party);
void receiver_take_back(struct party *party);

/* How many of a flow's first messages the party is done with. */
uint64_t receiver_consumed(const struct inflow *flow);

#endif
