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
#define MOCK_BY_PORTS (-2)

/* With receive interrupts configured, some NICs show frames only four at a time. */
enum mock_holding {
	MOCK_HOLDS_NOTHING,
	MOCK_HOLDS_UNLESS_ARMED, /* i40e */
	MOCK_HOLDS_UNTIL_DISABLED, /* iavf */
};

enum mock_scatter {
	MOCK_SCATTER_ABSENT,
	MOCK_SCATTER_NEEDED, /* for jumbo frames */
	MOCK_SCATTER_EMPTIES_POOL, /* bnxt fills a second ring, of four times the size */
};

struct mock_features {
	const char *driver; /* default the ring's own */
	unsigned queues; /* default 1 */
	bool checksums;
	bool rss;
	bool interrupts;
	bool refuses_interrupts;
	bool strips_vlan;
	enum mock_scatter scatter;
	enum mock_holding holds_frames;
	bool queues_events; /* mlx5: disabling only reads an event; an unread one hides the next */
	bool refuses_ipv6_checksums; /* ENA */
	bool refuses_queues; /* more than one, which it offers */
	bool is_on_pci;
	bool negotiates; /* it starts with its link down */
};

struct mock_queue {
	struct mock_nic *nic;
	struct rte_ring *ring;
	atomic_bool in_use;
	atomic_bool armed, was_disabled, has_event;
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
	atomic_int landing_queue; /* or MOCK_ANY_QUEUE, or MOCK_BY_PORTS */
	atomic_int resets_to_fail;

	/* Faults that Weft cannot mend. Set them before the port starts. */
	struct mock_faults {
		bool wrong_checksums; /* of those that it is asked to make */
		unsigned longest_frame_bytes; /* that the cable carries, or 0 */
		unsigned dead_receive_queues, dead_transmit_queues; /* masks */
		unsigned interrupts_raised; /* before it stops for good, or 0 */
		unsigned ring_entries; /* that a receive queue uses, or 0 for all */
		unsigned frames_sent; /* before it hangs, or 0 */
	} faults;

	/* For a test to read. */
	struct rte_eth_conf conf;
	unsigned queue_count;
	unsigned group_count;
	atomic_bool started;
	atomic_uint starts, resets, broadcasts, prepared, refused, offloaded, interrupts, carried;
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
