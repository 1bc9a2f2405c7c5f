/* One worker, or one bare queue, at each end of a pair of mock NICs. */
#ifndef TEST_UNIT_DRIVERS_ETHDEV_PAIR_H
#define TEST_UNIT_DRIVERS_ETHDEV_PAIR_H

#include <poll.h>

#include "link/link.h"
#include "support/units.h"
#include "test/unit/drivers/ethdev/host.h"

static struct weft_link *links[2];
static struct host sender, receiver;
static struct mock_nic *const near = &mock_nics[0], *const far = &mock_nics[1];

static inline void
step(void)
{
	host_step(&sender);
	host_step(&receiver);
	mock_pump();
}

#define run_until(condition) repeat_until(condition, step())

static inline void
begin(struct mock_features features, struct weft_link_options options, bool ipv6)
{
	mock_create(features);
	options.address = ipv6 ? "2001:db8::1/64" : NULL;
	links[0] = open_side(options, 0);
	options.address = ipv6 ? "2001:db8::2/64" : NULL;
	links[1] = open_side(options, 1);
	host_listen(&receiver, links[1], HOST_PORT);
	host_connect(&sender, links[0], ipv6 ? "[2001:db8::2]:7400" : "198.18.0.2:7400",
		     &long_timeout);
}

static inline void
begin_plainly(void)
{
	begin((struct mock_features){ 0 }, (struct weft_link_options){ 0 }, false);
}

static inline void
transfer(unsigned count)
{
	sender.quota += count;
	run_until(receiver.received == sender.quota || sender.failure || receiver.failure);
	assert_int_equal(sender.failure, 0);
	assert_int_equal(receiver.failure, 0);
}

static inline void
close_links(void)
{
	assert_int_equal(weft_link_close(links[0]), 0);
	assert_int_equal(weft_link_close(links[1]), 0);
	mock_destroy();
}

static inline void
end(void)
{
	weft_reset(sender.endpoint, "done");
	if (!sender.failure)
		run_until(receiver.failure);
	for (unsigned i = 0; i < 10; i++)
		step();
	weft_worker_destroy(sender.worker);
	weft_worker_destroy(receiver.worker);
	close_links();
}

static struct link_queue *queues[2];

static inline void
poll_queues(void)
{
	struct link_datagram datagrams[LINK_BURST];

	for (unsigned i = 0; i < 8; i++) {
		queues[i % 2]->ops->receive(queues[i % 2], LINK_BANK_POLL, datagrams, 0);
		mock_pump();
	}
}

static inline void
send_datagram(void)
{
	struct link_datagram *slot = queues[0]->slots;

	assert_int_equal(link_address_parse("198.18.0.2:7400", &slot->peer), 0);
	*slot = (struct link_datagram){ slot->data, slot->peer, HOST_PORT, .length = 1 };
	queues[0]->ops->transmit(queues[0], 1, 0);
}

/* Time stands still for these queues, so that they send nothing by themselves. */
static inline void
claim_queues(struct mock_features features)
{
	mock_create(features);
	for (unsigned side = 0; side < 2; side++) {
		links[side] = open_side((struct weft_link_options){ 0 }, side);
		assert_int_equal(links[side]->ops->claim(links[side], NULL, &queues[side]), 0);
		assert_int_equal(queues[side]->ops->bind(queues[side], HOST_PORT, true), HOST_PORT);
	}
	send_datagram();
	poll_queues();
}

static inline void
release_queues(void)
{
	for (unsigned side = 0; side < 2; side++)
		links[side]->ops->release(links[side], queues[side]);
	close_links();
}

static inline bool
is_readable(int descriptor, int timeout_ms)
{
	return poll(&(struct pollfd){ descriptor, POLLIN }, 1, timeout_ms) == 1;
}

#endif
