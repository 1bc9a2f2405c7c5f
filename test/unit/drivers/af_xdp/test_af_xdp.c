/* DPDK's AF_XDP driver on a veth pair, whose other end is a packet socket. */
#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <unistd.h>

#include <rte_ethdev.h>

#include <weft.h>

#include "test/unit/drivers/host.h"

#define EXPERIMENTAL_TYPE 0x88b5
#define FRAME_BYTES 1514
#define PAGE_BYTES 4096

struct frame {
	struct rte_ether_hdr header;
	char text[FRAME_BYTES - sizeof(struct rte_ether_hdr)];
};

static struct rte_mempool *pool;
static uint16_t port;
static int far_end;

static struct frame
numbered_frame(unsigned number)
{
	struct frame frame = { .header.ether_type = htons(EXPERIMENTAL_TYPE) };

	memset(frame.text, (int)number, sizeof(frame.text));
	snprintf(frame.text, sizeof(frame.text), "%u", number);
	return frame;
}

static void
open_far_end(void)
{
	const struct sockaddr_ll place = { AF_PACKET, htons(EXPERIMENTAL_TYPE),
					   (int)if_nametoindex("vb") };
	const struct timeval limit = { TIMEOUT_MS / 1000 };

	far_end = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
	assert_int_equal(bind(far_end, (const struct sockaddr *)&place, sizeof(place)), 0);
	assert_int_equal(setsockopt(far_end, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)), 0);
}

/* Returns the mbuf in which the frame has arrived. */
static struct rte_mbuf *
receive(const struct frame *frame)
{
	uint64_t end_ns = weft_now_ns() + TIMEOUT_MS * UINT64_C(1000000);
	struct rte_mbuf *mbuf;

	assert_int_equal(send(far_end, frame, sizeof(*frame), 0), sizeof(*frame));
	while (rte_eth_rx_burst(port, 0, &mbuf, 1) == 0)
		assert_true(weft_now_ns() < end_ns);
	assert_memory_equal(rte_pktmbuf_mtod(mbuf, void *), frame, sizeof(*frame));
	return mbuf;
}

static void
transmit(struct rte_mbuf *mbuf, const struct frame *frame)
{
	struct frame arrived;

	assert_int_equal(rte_eth_tx_burst(port, 0, &mbuf, 1), 1);
	assert_int_equal(recv(far_end, &arrived, sizeof(arrived), 0), sizeof(arrived));
	assert_memory_equal(&arrived, frame, sizeof(arrived));
}

/* A NIC without hugepages can use no buffer that spans two pages. */
static void
check_in_one_page(struct rte_mempool *unused __rte_unused, void *context __rte_unused, void *object,
		  unsigned index __rte_unused)
{
	const struct rte_mbuf *mbuf = object;

	assert_int_equal((uintptr_t)mbuf / PAGE_BYTES,
			 ((uintptr_t)mbuf->buf_addr + mbuf->buf_len - 1) / PAGE_BYTES);
}

/* Without its cache the pool is a queue, so the device is given each mbuf in turn. */
static void
every_mbuf_of_the_pool_crosses_the_device_both_ways(void **state __rte_unused)
{
	const struct weft_link_options options = { sizeof(options), "ethdev",
						   .device = "net_af_xdp0,iface=va" };
	struct weft_link *link;

	if (weft_link_open(&options, &link) < 0)
		fail_msg("%s", weft_last_error());
	assert_int_equal(rte_eth_dev_get_port_by_name("net_af_xdp0", &port), 0);
	assert_non_null(pool = rte_mempool_lookup("weft_0"));
	open_far_end();

	unsigned distinct = 0;

	for (unsigned number = 0; distinct < pool->size; number++) {
		const struct frame frame = numbered_frame(number);
		struct rte_mbuf *mbuf = receive(&frame);

		assert_true(number < 100 * pool->size);
		distinct += mbuf->dynfield1[0] == 0;
		mbuf->dynfield1[0] = 1;
		transmit(mbuf, &frame);
		rte_mempool_cache_flush(NULL, pool);
	}
	rte_mempool_obj_iter(pool, check_in_one_page, NULL);
	close(far_end);

	struct weft_link *second;

	assert_int_equal(
		weft_link_open(&(struct weft_link_options){ sizeof(options), "ethdev",
							    .device = "net_af_xdp1,iface=va" },
			       &second),
		-EINVAL);
	assert_non_null(strstr(weft_last_error(), "no earlier link"));
	assert_int_equal(weft_link_close(link), 0);
}

static int
lay_cable(void **state __rte_unused)
{
	host_ip("link add va type veth peer name vb");
	host_ip("link set va addrgenmode none up");
	host_ip("link set vb addrgenmode none up");
	return 0;
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_mbuf_of_the_pool_crosses_the_device_both_ways),
	};

	return host_enter() ? cmocka_run_group_tests(tests, lay_cable, NULL) : SKIPPED_PROGRAM;
}
