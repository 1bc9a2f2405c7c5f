/* UDP checksums that a device is asked to finish. Such a frame holds the pseudo-header's sum. */
#ifndef DRIVERS_ETHDEV_CHECKSUM_H
#define DRIVERS_ETHDEV_CHECKSUM_H

#include <rte_ethdev.h>

static inline uint64_t
checksum_flags(bool ipv6)
{
	return RTE_MBUF_F_TX_UDP_CKSUM | (ipv6 ? RTE_MBUF_F_TX_IPV6 : RTE_MBUF_F_TX_IPV4);
}

/* Asks a started port. ENA offers the offload even if it has it for only one IP version. */
bool checksum_is_offloadable(uint16_t port_id, struct rte_mempool *pool, bool ipv6);

void checksum_finish(struct rte_mbuf *frame);

/* Finishes the sums that the device refuses. Preparing a frame twice does no harm. */
static inline void
checksum_prepare(uint16_t port_id, uint16_t lane, struct rte_mbuf **frames, unsigned count)
{
	for (unsigned ready = 0; ready < count; ready++) {
		ready += rte_eth_tx_prepare(port_id, lane, frames + ready, count - ready);
		if (unlikely(ready < count))
			checksum_finish(frames[ready]);
	}
}

#endif
