#include "test/unit/drivers/ethdev/mock_nic.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_eth_ring.h>
#include <rte_flow.h>
#include <rte_mbuf_pool_ops.h>
#include <rte_net.h>

#include <weft_eal.h>

#include "drivers/ethdev/device.h"
#include "drivers/ethdev/pool.h"
#include "test/support/seeded.h"

#define RING_ENTRIES 512
#define PADDED_BYTES (RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN)
#define SEGMENT_BYTES 4096
#define HELD_FRAMES 4

/* Declares the linker's pair of names for a call, and begins the mock's version. */
#define WRAP(type, name, ...) \
	type __real_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__)

struct mock_nic mock_nics[2];

static pthread_mutex_t hardware = PTHREAD_MUTEX_INITIALIZER;
static struct random chance = { 1 };

static struct subscription {
	rte_eth_dev_cb_fn callback;
	void *context;
} subscriptions[RTE_MAX_ETHPORTS][RTE_ETH_EVENT_MAX];

static struct mock_nic *
find(uint16_t port_id)
{
	for (unsigned i = 0; i < RTE_DIM(mock_nics); i++)
		if (mock_nics[i].name[0] && mock_nics[i].port_id == port_id)
			return &mock_nics[i];
	return NULL;
}

/* The bursts are compiled here, where they can be checked and ThreadSanitizer can follow them. */
static uint16_t
burst(struct mock_queue *queue, struct rte_mbuf **mbufs, uint16_t count, bool transmitting)
{
	if (atomic_exchange_explicit(&queue->in_use, true, memory_order_relaxed) ||
	    !queue->nic->started)
		queue->nic->misuses++;
	count = transmitting ? rte_ring_enqueue_burst(queue->ring, (void **)mbufs, count, NULL)
			     : rte_ring_dequeue_burst(queue->ring, (void **)mbufs, count, NULL);
	atomic_store_explicit(&queue->in_use, false, memory_order_relaxed);
	return count;
}

static bool
holds_frames(const struct mock_queue *queue)
{
	enum mock_holding habit = queue->nic->features.holds_frames;

	return habit && queue->nic->conf.intr_conf.rxq && !queue->armed &&
	       (habit == MOCK_HOLDS_UNLESS_ARMED || !queue->was_disabled);
}

static uint16_t
receive_burst(void *data, struct rte_mbuf **mbufs, uint16_t count)
{
	struct mock_queue *queue = data;

	count = RTE_ALIGN_FLOOR(count, 32);
	if (holds_frames(queue))
		count = RTE_MIN(count, RTE_ALIGN_FLOOR(rte_ring_count(queue->ring), HELD_FRAMES));
	return burst(queue, mbufs, count, false);
}

static uint16_t
transmit_burst(void *data, struct rte_mbuf **mbufs, uint16_t count)
{
	struct mock_queue *queue = data;

	return burst(queue, mbufs, queue->nic->accepts_nothing ? 0 : count, true);
}

static uint16_t
prepare_burst(void *data, struct rte_mbuf **mbufs, uint16_t count)
{
	struct mock_queue *queue = data;

	for (unsigned i = 0; i < count; i++) {
		if (queue->nic->features.refuses_ipv6_checksums &&
		    mbufs[i]->ol_flags & RTE_MBUF_F_TX_IPV6) {
			queue->nic->refused++;
			return i;
		}
		if (rte_validate_tx_offload(mbufs[i]) < 0 ||
		    rte_net_intel_cksum_prepare(mbufs[i]) < 0)
			queue->nic->misuses++;
		queue->nic->prepared++;
	}
	return count;
}

static void
install_bursts(struct mock_nic *nic)
{
	struct rte_eth_fp_ops *ops = &rte_eth_fp_ops[nic->port_id];

	ops->rx_pkt_burst = receive_burst;
	ops->tx_pkt_burst = transmit_burst;
	ops->tx_pkt_prepare = prepare_burst;
	ops->rxq.data = nic->receive_data;
	ops->txq.data = nic->transmit_data;
}

/* As Intel's do: sums from the UDP header on, over the pseudo-header's sum that is there. */
static void
finish_checksum(struct mock_nic *nic, const struct rte_mbuf *sent, uint8_t *frame)
{
	unsigned offset = sent->l2_len + sent->l3_len;
	uint64_t family = frame[sent->l2_len] >> 4 == 4 ? RTE_MBUF_F_TX_IPV4 : RTE_MBUF_F_TX_IPV6;
	struct rte_udp_hdr *udp = (struct rte_udp_hdr *)(frame + offset);
	uint16_t sum = ~rte_raw_cksum(udp, sent->data_len - offset);

	if (sent->ol_flags != (RTE_MBUF_F_TX_UDP_CKSUM | family) ||
	    !(nic->conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM))
		nic->misuses++;
	udp->dgram_cksum = (sum ? sum : UINT16_MAX) ^ nic->faults.wrong_checksums;
	nic->offloaded++;
}

static void
scatter(struct rte_mbuf *mbuf)
{
	struct rte_mbuf *rest = rte_pktmbuf_copy(mbuf, mbuf->pool, SEGMENT_BYTES, UINT32_MAX);

	if (rest) {
		rte_pktmbuf_trim(mbuf, rest->pkt_len);
		rte_pktmbuf_chain(mbuf, rest);
	}
}

static bool
is_within(unsigned value, unsigned limit)
{
	return !limit || value <= limit;
}

static void
interrupt(struct mock_queue *queue)
{
	struct mock_nic *nic = queue->nic;

	if (!queue->armed || !is_within(++nic->interrupts, nic->faults.interrupts_raised))
		return;
	if (nic->features.queues_events) {
		queue->armed = false;
		if (atomic_exchange(&queue->has_event, true))
			return;
	}
	eventfd_write(queue->interrupt, 1);
}

/* Frames that are not IP land on the first queue, and the others by their UDP ports. */
static unsigned
choose_queue(const struct mock_nic *nic, const uint8_t *frame)
{
	const struct rte_ether_hdr *ethernet = (const struct rte_ether_hdr *)frame;
	const uint8_t *udp = (const uint8_t *)(ethernet + 1) + sizeof(struct rte_ipv4_hdr);
	int landing = nic->landing_queue;

	if (landing == MOCK_BY_PORTS)
		return ethernet->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4)
			       ? (udp[1] ^ udp[3]) % nic->queue_count
			       : 0;
	return landing == MOCK_ANY_QUEUE ? random_below(&chance, nic->queue_count)
					 : (unsigned)landing;
}

static void
carry(struct mock_nic *from, struct mock_nic *to, const struct rte_mbuf *sent)
{
	bool connected = to->started && !to->link_down && !from->link_down &&
			 is_within(sent->data_len, from->faults.longest_frame_bytes) &&
			 is_within(++from->carried, from->faults.frames_sent);
	struct rte_mbuf *mbuf = connected ? rte_pktmbuf_alloc(to->pool) : NULL;

	if (!mbuf)
		return;

	uint8_t *frame = (uint8_t *)rte_pktmbuf_append(mbuf, RTE_MAX(sent->data_len, PADDED_BYTES));

	memset(frame, 0xa5, PADDED_BYTES);
	memcpy(frame, rte_pktmbuf_mtod(sent, void *), sent->data_len);
	from->broadcasts += rte_is_broadcast_ether_addr((struct rte_ether_addr *)frame);
	if (sent->ol_flags)
		finish_checksum(from, sent, frame);
	if (sent->ol_flags && to->spoils_checksums)
		frame[sent->l2_len + sent->l3_len + offsetof(struct rte_udp_hdr, dgram_cksum)] ^= 1;
	if (to->features.strips_vlan)
		rte_vlan_strip(mbuf);
	if (mbuf->data_len > SEGMENT_BYTES && to->conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_SCATTER)
		scatter(mbuf);

	unsigned index = choose_queue(to, frame);
	struct mock_queue *queue = &to->receive[index];

	if (to->faults.dead_receive_queues >> index & 1 ||
	    (to->faults.ring_entries && rte_ring_count(queue->ring) >= to->faults.ring_entries) ||
	    rte_ring_enqueue(queue->ring, mbuf) < 0)
		rte_pktmbuf_free(mbuf);
	else
		interrupt(queue);
}

static void
free_unfreed(struct mock_queue *queue)
{
	rte_pktmbuf_free_bulk(queue->unfreed, queue->unfreed_count);
	queue->unfreed_count = 0;
}

void
mock_pump(void)
{
	struct rte_mbuf *mbuf;

	pthread_mutex_lock(&hardware);
	for (unsigned side = 0; side < RTE_DIM(mock_nics); side++) {
		struct mock_nic *nic = &mock_nics[side];

		for (unsigned i = 0; nic->started && i < nic->queue_count; i++) {
			struct mock_queue *queue = &nic->transmit[i];

			while (rte_ring_dequeue(queue->ring, (void **)&mbuf) == 0) {
				if (!(nic->faults.dead_transmit_queues >> i & 1))
					carry(nic, &mock_nics[!side], mbuf);
				queue->unfreed[queue->unfreed_count++] = mbuf;
				if (queue->unfreed_count == MOCK_FREE_BATCH)
					free_unfreed(queue);
			}
		}
	}
	pthread_mutex_unlock(&hardware);
}

void
mock_raise(uint16_t port_id, enum rte_eth_event_type event)
{
	pthread_mutex_lock(&hardware);

	struct subscription subscription = subscriptions[port_id][event];

	pthread_mutex_unlock(&hardware);
	subscription.callback(port_id, event, subscription.context, NULL);
}

WRAP(int, rte_eth_dev_callback_register, uint16_t port_id, enum rte_eth_event_type event,
     rte_eth_dev_cb_fn callback, void *context)
{
	pthread_mutex_lock(&hardware);
	subscriptions[port_id][event] = (struct subscription){ callback, context };
	pthread_mutex_unlock(&hardware);
	return __real_rte_eth_dev_callback_register(port_id, event, callback, context);
}

WRAP(int, rte_eth_dev_info_get, uint16_t port_id, struct rte_eth_dev_info *info)
{
	const struct mock_nic *nic = find(port_id);
	int status = __real_rte_eth_dev_info_get(port_id, info);

	if (!nic)
		return status;
	if (nic->features.driver)
		info->driver_name = nic->features.driver;
	info->rx_offload_capa = nic->features.scatter ? RTE_ETH_RX_OFFLOAD_SCATTER : 0;
	info->tx_offload_capa = RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
	if (nic->features.checksums) {
		info->rx_offload_capa |= RTE_ETH_RX_OFFLOAD_CHECKSUM;
		info->tx_offload_capa |= RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
	}
	if (nic->features.rss)
		info->flow_type_rss_offloads = RTE_ETH_RSS_NONFRAG_IPV4_UDP | RTE_ETH_RSS_TCP;
	return status;
}

WRAP(const char *, rte_bus_name, const struct rte_bus *bus)
{
	return mock_nics->name[0] && mock_nics->features.is_on_pci ? "pci"
								   : __real_rte_bus_name(bus);
}

WRAP(int, rte_eth_dev_configure, uint16_t port_id, uint16_t receive_queues,
     uint16_t transmit_queues, const struct rte_eth_conf *conf)
{
	struct mock_nic *nic = find(port_id);

	if (!nic)
		return __real_rte_eth_dev_configure(port_id, receive_queues, transmit_queues, conf);
	if ((conf->intr_conf.rxq && nic->features.refuses_interrupts) ||
	    (receive_queues > 1 && nic->features.refuses_queues))
		return -ENOTSUP;
	nic->conf = *conf;
	nic->queue_count = receive_queues;
	return __real_rte_eth_dev_configure(
		port_id, receive_queues, transmit_queues,
		&(struct rte_eth_conf){ .rxmode.mtu = conf->rxmode.mtu });
}

WRAP(int, rte_eth_rx_queue_setup, uint16_t port_id, uint16_t queue, uint16_t descriptors,
     unsigned node, const struct rte_eth_rxconf *conf, struct rte_mempool *pool)
{
	if (find(port_id))
		find(port_id)->pool = pool;
	return __real_rte_eth_rx_queue_setup(port_id, queue, descriptors, node, conf, pool);
}

static bool
can_start(const struct mock_nic *nic)
{
	if (nic->conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_SCATTER)
		return nic->features.scatter != MOCK_SCATTER_EMPTIES_POOL ||
		       nic->pool->size >= 5 * POOL_DESCRIPTORS * nic->queue_count;
	return nic->features.scatter != MOCK_SCATTER_NEEDED ||
	       nic->conf.rxmode.mtu <= SEGMENT_BYTES;
}

WRAP(int, rte_eth_dev_start, uint16_t port_id)
{
	struct mock_nic *nic = find(port_id);

	if (nic && !can_start(nic))
		return -ENOMEM;

	int status = __real_rte_eth_dev_start(port_id);

	if (nic) {
		install_bursts(nic);
		nic->started = true;
		nic->starts++;
	}
	return status;
}

/* Like most, it keeps the mbufs that it has not freed. */
WRAP(int, rte_eth_dev_stop, uint16_t port_id)
{
	struct mock_nic *nic = find(port_id);
	int status = __real_rte_eth_dev_stop(port_id);

	if (nic) {
		pthread_mutex_lock(&hardware);
		nic->started = false;
		pthread_mutex_unlock(&hardware);
		install_bursts(nic);
	}
	return status;
}

WRAP(int, rte_eth_dev_reset, uint16_t port_id)
{
	struct mock_nic *nic = find(port_id);

	nic->misuses += nic->started || nic->flows > 0;
	nic->resets++;
	return nic->resets_to_fail-- > 0 ? -EIO : 0;
}

WRAP(int, rte_eth_link_get_nowait, uint16_t port_id, struct rte_eth_link *link)
{
	*link = (struct rte_eth_link){ .link_status = !find(port_id) || !find(port_id)->link_down };
	return 0;
}

WRAP(int, rte_eth_dev_set_mc_addr_list, uint16_t port_id,
     struct rte_ether_addr *groups __rte_unused, uint32_t count)
{
	find(port_id)->group_count = count;
	return 0;
}

WRAP(int, rte_eth_dev_rx_intr_ctl_q_get_fd, uint16_t port_id, uint16_t queue)
{
	const struct mock_nic *nic = find(port_id);

	return nic && nic->features.interrupts ? nic->receive[queue].interrupt : -1;
}

/* It succeeds even on a NIC that will never interrupt. */
WRAP(int, rte_eth_dev_rx_intr_enable, uint16_t port_id, uint16_t queue)
{
	find(port_id)->receive[queue].armed = true;
	return 0;
}

WRAP(int, rte_eth_dev_rx_intr_disable, uint16_t port_id, uint16_t queue)
{
	struct mock_queue *own = &find(port_id)->receive[queue];
	eventfd_t count;

	own->was_disabled = true;
	if (!own->nic->features.queues_events)
		own->armed = false;
	return atomic_exchange(&own->has_event, false) ? eventfd_read(own->interrupt, &count)
						       : -EAGAIN;
}

/* Rules are noted and then ignored, which must do no harm. */
WRAP(struct rte_flow *, rte_flow_create, uint16_t port_id,
     const struct rte_flow_attr *attributes __rte_unused, const struct rte_flow_item *pattern,
     const struct rte_flow_action *actions, struct rte_flow_error *error __rte_unused)
{
	struct mock_nic *nic = find(port_id);

	while (pattern->type != RTE_FLOW_ITEM_TYPE_UDP)
		pattern++;
	nic->misuses += !nic->started;
	nic->last_flow_port =
		rte_be_to_cpu_16(((const struct rte_flow_item_udp *)pattern->spec)->hdr.dst_port);
	nic->last_flow_queue = ((const struct rte_flow_action_queue *)actions->conf)->index;
	nic->flows++;
	return (struct rte_flow *)nic;
}

WRAP(int, rte_flow_destroy, uint16_t port_id, struct rte_flow *flow __rte_unused,
     struct rte_flow_error *error __rte_unused)
{
	find(port_id)->flows--;
	return 0;
}

static struct rte_ring *
create_queue(struct mock_nic *nic, struct mock_queue *queue, void **data)
{
	static unsigned serial;
	char name[RTE_RING_NAMESIZE];

	snprintf(name, sizeof(name), "mock_%u", serial++);
	queue->nic = nic;
	queue->interrupt = eventfd(0, EFD_CLOEXEC);
	queue->ring =
		rte_ring_create(name, RING_ENTRIES, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
	assert_non_null(queue->ring);
	*data = queue;
	return queue->ring;
}

void
mock_create(struct mock_features features)
{
	features.queues = RTE_MAX(features.queues, 1u);
	for (unsigned side = 0; side < RTE_DIM(mock_nics); side++) {
		struct mock_nic *nic = &mock_nics[side];
		struct rte_ring *in[MOCK_QUEUES_MAX], *out[MOCK_QUEUES_MAX];

		*nic = (struct mock_nic){ features, .link_down = features.negotiates,
					  .landing_queue = MOCK_ANY_QUEUE };
		for (unsigned i = 0; i < features.queues; i++) {
			in[i] = create_queue(nic, &nic->receive[i], &nic->receive_data[i]);
			out[i] = create_queue(nic, &nic->transmit[i], &nic->transmit_data[i]);
		}

		int port_id = rte_eth_from_rings(side ? "mock1" : "mock0", in, features.queues, out,
						 features.queues, SOCKET_ID_ANY);

		assert_true(port_id >= 0);
		nic->port_id = port_id;
		rte_eth_dev_get_name_by_port(port_id, nic->name);
	}
}

static void
destroy_queue(struct mock_queue *queue)
{
	struct rte_mbuf *mbuf;

	while (rte_ring_dequeue(queue->ring, (void **)&mbuf) == 0)
		rte_pktmbuf_free(mbuf);
	free_unfreed(queue);
	rte_ring_free(queue->ring);
	close(queue->interrupt);
}

void
mock_destroy(void)
{
	for (struct mock_nic *nic = mock_nics; nic < mock_nics + RTE_DIM(mock_nics); nic++) {
		for (unsigned i = 0; i < nic->features.queues; i++) {
			destroy_queue(&nic->receive[i]);
			destroy_queue(&nic->transmit[i]);
		}
		assert_int_equal(nic->misuses, 0);
		assert_int_equal(nic->flows, 0);
		assert_false(nic->started);
		assert_int_equal(rte_mempool_in_use_count(nic->pool), 0);
		device_detach(nic->port_id);
		pool_free(nic->port_id);
		nic->name[0] = '\0';
	}
}

/* ThreadSanitizer cannot see mbufs pass between threads inside DPDK's own mempool driver. */
struct stack {
	pthread_mutex_t lock;
	unsigned count;
	void *objects[];
};

static int
stack_create(struct rte_mempool *pool)
{
	struct stack *stack = calloc(1, sizeof(*stack) + pool->size * sizeof(void *));

	pthread_mutex_init(&stack->lock, NULL);
	pool->pool_data = stack;
	return 0;
}

static void
stack_destroy(struct rte_mempool *pool)
{
	free(pool->pool_data);
}

static int
stack_push(struct rte_mempool *pool, void *const *objects, unsigned count)
{
	struct stack *stack = pool->pool_data;

	pthread_mutex_lock(&stack->lock);
	memcpy(stack->objects + stack->count, objects, count * sizeof(*objects));
	stack->count += count;
	pthread_mutex_unlock(&stack->lock);
	return 0;
}

static int
stack_pop(struct rte_mempool *pool, void **objects, unsigned count)
{
	struct stack *stack = pool->pool_data;

	pthread_mutex_lock(&stack->lock);

	bool enough = stack->count >= count;

	if (enough) {
		stack->count -= count;
		memcpy(objects, stack->objects + stack->count, count * sizeof(*objects));
	}
	pthread_mutex_unlock(&stack->lock);
	return enough ? 0 : -ENOBUFS;
}

static unsigned
stack_count(const struct rte_mempool *pool)
{
	return ((const struct stack *)pool->pool_data)->count;
}

int
mock_start_eal(void **state __rte_unused)
{
	static const struct rte_mempool_ops ops = {
		"mock", stack_create, stack_destroy, stack_push, stack_pop, stack_count,
	};
	const char *arguments[] = { "-m", "320" };
	struct weft_eal_options options = { sizeof(options), arguments, RTE_DIM(arguments) };

	rte_mempool_register_ops(&ops);
	return weft_eal_start(&options) < 0 ? -1 : rte_mbuf_set_user_mempool_ops(ops.name);
}
