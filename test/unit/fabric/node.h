/* Endpoints of the real provider, loaded through libfabric, on loopback. */
#ifndef TEST_FABRIC_NODE_H
#define TEST_FABRIC_NODE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include <cmocka.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "support/count_of.h"

#define API_VERSION FI_VERSION(1, 17)
#define PATIENCE_MS 30000
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define EAGER_BYTES (64 * KIB)
#define ANNOUNCED_BYTES (EAGER_BYTES + 1)
#define CHUNK_BYTES (8 * MIB)
#define KEY 77
#define ONE_SIDED_CAPS (FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SOURCE | FI_RMA_EVENT | FI_FENCE)
#define ALL_RIGHTS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define ANY_TAG UINT64_MAX
#define CONTEXT(number) ((void *)(uintptr_t)(number))

#define UNUSED __attribute__((unused))
#define OK(call) assert_int_equal(call, 0)
#define TEST(function) cmocka_unit_test_teardown(function, clean_up)
#define RUN(tests) (prepare_process(), cmocka_run_group_tests(tests, NULL, NULL))

/* Repeats a call for as long as it says -FI_EAGAIN, after which it must succeed. */
#define POST(call) \
	do { \
		ssize_t posted; \
		for (uint64_t tried_ms = now_ms(); (posted = (call)) == -FI_EAGAIN;) \
			keep_waiting(tried_ms); \
		OK(posted); \
	} while (0)

struct name {
	char bytes[FI_NAME_MAX];
	size_t length;
};

struct node_options {
	uint64_t caps; /* default: all for messages */
	uint64_t bind_flags;
	uint64_t op_flags;
	enum fi_cq_format format; /* default: tagged */
	enum fi_wait_obj wait; /* default: unspecified */
	enum fi_av_type av_type;
	uint32_t address_format, traffic_class;
	int mr_mode;
	const char *port;
	bool counts;
	bool stays_disabled;
};

/* Each has a domain of its own, as a process would. */
struct node {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_cntr *sent, *received;
	struct fid_ep *ep;
	struct fid_mr *region;
	struct name name;
	fi_addr_t peer; /* the last that it has met */
	fi_addr_t source; /* of the last completion */
	bool is_absent; /* waits make no call on it */
};

extern struct node *const a, *const b, *const c;

void prepare_process(void);

/* Closes the nodes, frees the buffers and restores the parameters. */
int clean_up(void **state);

/* The caller frees them. */
struct fi_info *hints_for(uint64_t caps);

void node_open(struct node *node, struct node_options options);
void node_close_endpoint(struct node *node);
void node_close(struct node *node);
fi_addr_t meet(struct node *node, const struct name *name);

/* Opens a and b, and each meets the other. */
void open_pair(struct node_options options);

/* Registers zeroed memory as the node's region, with KEY. */
char *expose(struct node *node, size_t length, uint64_t access);

/* Valid until the next call. */
const char *port_of(const struct node *node);

uint64_t now_ms(void);

/* Gives every node that is not absent a turn, and fails the test once patience runs out. */
void keep_waiting(uint64_t since_ms);

/* The next entry of a tagged queue, whether a success or an error. */
struct fi_cq_err_entry next_entry(struct node *node);
struct fi_cq_err_entry expect(struct node *node, const void *context, int error);
void expect_nothing(struct node *node);

/* Returns once `to` has seen all that `from` has sent, and `from` has heard the answers. */
void settle(struct node *from, struct node *to);

ssize_t send_with(struct node *node, const void *bytes, size_t length, uint64_t tag, void *context,
		  uint64_t flags);
ssize_t receive_with(struct node *node, void *bytes, size_t length, uint64_t tag, void *context,
		     uint64_t flags);

/* These last until the end of the test. No stretch of a pattern is like another. */
char *blank(size_t length);
char *pattern(size_t length);
void assert_same(const void *got, const void *expected, size_t length);

#endif
