#include "drivers/ethdev/checksum.h"

#include "net/frame.h"

bool
checksum_is_offloadable(uint16_t port_id, struct rte_mempool *pool, bool ipv6)
{
	struct rte_mbuf *sample = rte_pktmbuf_alloc(pool);

	if (!sample)
		return false;
	memset(rte_pktmbuf_append(sample, NET_HEADER_BYTES_MAX), 0, NET_HEADER_BYTES_MAX);
	sample->ol_flags = checksum_flags(ipv6);
	sample->l2_len = RTE_ETHER_HDR_LEN;
	sample->l3_len = ipv6 ? sizeof(struct rte_ipv6_hdr) : sizeof(struct rte_ipv4_hdr);

	bool is_taken = rte_eth_tx_prepare(port_id, 0, &sample, 1) == 1;

	rte_pktmbuf_free(sample);
	return is_taken;
}

void
checksum_finish(struct rte_mbuf *frame)
{
	if (frame->ol_flags)
		net_finish_udp_checksum(rte_pktmbuf_mtod_offset(frame, struct rte_udp_hdr *,
								frame->l2_len + frame->l3_len));
	frame->ol_flags = 0;
}
