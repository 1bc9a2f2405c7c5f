/*
 * Two NICs and a cable, on ports from rte_eth_from_rings(). Unlike a bare ring they behave as
 * hardware does: a pump reads transmitted mbufs late, frees them later still and in batches, and
 * copies each frame, padded, to any receive queue. The linker sends Weft's control calls here.
 */
#ifndef TEST_UNIT_DRIVERS_ETHDEV_MOCK_NIC_H
#define TEST_UNIT_DRIVERS_ETHDEV_MOCK_NIC_H

#include <stdatomic.h>

#include <rte_ethdev.h>

#define MOCK_QUEUES_MAX 4
#define MOCK_FREE_BATCH 32
#define MOCK_ANY_QUEUE (-1)

struct mock_features {
	unsigned queues; /* default 1 */
	bool checksums;
	bool rss;
	bool interrupts;
	bool refuses_interrupts;
	bool strips_vlan;
	bool scatters;
};

struct mock_queue {
	struct mock_nic *nic;
	struct rte_ring *ring;
	atomic_bool in_use;
	atomic_bool armed;
	int interrupt;
	unsigned unfreed_count;
	struct rte_mbuf *unfreed[MOCK_FREE_BATCH];
};

struct mock_nic {
	struct mock_features features;
	char name[RTE_ETH_NAME_MAX_LEN];
	uint16_t port_id;

	/* For a test to set. */
	atomic_bool link_down;
	atomic_bool accepts_nothing;
	atomic_bool spoils_checksums; /* of what it receives, and then reports them as unknown */
	atomic_int landing_queue; /* or MOCK_ANY_QUEUE */
	atomic_int resets_to_fail;

	/* For a test to read. */
	struct rte_eth_conf conf;
	unsigned queue_count;
	unsigned group_count;
	atomic_bool started;
	atomic_uint starts, resets, broadcasts, prepared, offloaded;
	atomic_uint flows, last_flow_port, last_flow_queue;
	atomic_uint misuses; /* bursts on a stopped port or a queue in use, and wrong offloads */

	struct rte_mempool *pool;
	struct mock_queue receive[MOCK_QUEUES_MAX], transmit[MOCK_QUEUES_MAX];
	void *receive_data[MOCK_QUEUES_MAX], *transmit_data[MOCK_QUEUES_MAX];
};

extern struct mock_nic mock_nics[2];

/* A cmocka group set-up. */
int mock_start_eal(void **state);

void mock_create(struct mock_features features);
/* After the links have closed. Asserts that nothing was misused and that no mbuf was lost. */
void mock_destroy(void);

/* Moves what is waiting, both ways. Any thread. */
void mock_pump(void);

/* As DPDK's interrupt thread would, on any port that Weft has open. */
void mock_raise(uint16_t port_id, enum rte_eth_event_type event);

#endif
