#include "node.h"

#include <stdio.h>
#include <time.h>

#define BUFFERS_MAX 256
#define SETTLING_TAG UINT64_C(0x5e771e5e771e)

static struct node nodes[3];
struct node *const a = &nodes[0], *const b = &nodes[1], *const c = &nodes[2];

static char *buffers[BUFFERS_MAX];
static size_t buffer_count;

static void
restore_parameters(void)
{
	static const char *const names[] = {
		"FI_WEFT_DEVICE",
		"FI_WEFT_ADDRESS",
		"FI_WEFT_GATEWAY",
		"FI_WEFT_EAL",
		"FI_WEFT_MTU",
		"FI_WEFT_KEY_FILE",
		"FI_WEFT_IMPAIR",
		"FI_WEFT_TIMEOUT",
		"FI_WEFT_UNEXPECTED_LIMIT",
		"FI_WEFT_INJECT_COMPLETE",
		"FI_WEFT_BATCH",
		"FI_WEFT_FAIL_ANY_SOURCE",
		"OMPI_COMM_WORLD_RANK",
		"OMPI_COMM_WORLD_LOCAL_RANK",
	};

	for (size_t i = 0; i < COUNT_OF(names); i++)
		unsetenv(names[i]);
	setenv("FI_WEFT_IFACE", "lo", true);
}

void
prepare_process(void)
{
	setenv("FI_PROVIDER_PATH", PROVIDER_DIRECTORY, true);
	setenv("FI_PROVIDER", "weft", true);
	setenv("FI_WEFT_SHM", "0", false);
	restore_parameters();
}

int
clean_up(void **state UNUSED)
{
	for (size_t i = 0; i < COUNT_OF(nodes); i++)
		node_close(&nodes[i]);
	while (buffer_count)
		free(buffers[--buffer_count]);
	restore_parameters();
	return 0;
}

struct fi_info *
hints_for(uint64_t caps)
{
	struct fi_info *hints = fi_allocinfo();

	hints->caps = caps;
	hints->fabric_attr->prov_name = strdup("weft");
	return hints;
}

static void
open_counter(struct node *node, struct fid_cntr **counter, enum fi_wait_obj wait, uint64_t side)
{
	OK(fi_cntr_open(node->domain, &(struct fi_cntr_attr){ .wait_obj = wait }, counter, NULL));
	OK(fi_ep_bind(node->ep, &(*counter)->fid, side));
}

void
node_open(struct node *node, struct node_options options)
{
	struct fi_info *hints = hints_for(options.caps ? options.caps
						       : FI_MSG | FI_TAGGED | FI_MULTI_RECV |
								 FI_DIRECTED_RECV | FI_SOURCE);
	struct fi_cq_attr queue = { .size = 4,
				    .format = options.format ? options.format : FI_CQ_FORMAT_TAGGED,
				    .wait_obj = options.wait ? options.wait : FI_WAIT_UNSPEC };

	hints->addr_format = options.address_format;
	hints->tx_attr->tclass = options.traffic_class;
	hints->domain_attr->mr_mode = options.mr_mode;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->tx_attr->op_flags = hints->rx_attr->op_flags = options.op_flags;
	OK(fi_getinfo(API_VERSION, NULL, options.port, options.port ? FI_SOURCE : 0, hints,
		      &node->info));
	fi_freeinfo(hints);
	assert_string_equal(node->info->domain_attr->name, "lo");
	OK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
	OK(fi_av_open(node->domain, &(struct fi_av_attr){ .type = options.av_type }, &node->av,
		      NULL));
	OK(fi_cq_open(node->domain, &queue, &node->cq, NULL));
	OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	node->name.length = sizeof(node->name.bytes);
	OK(fi_getname(&node->ep->fid, node->name.bytes, &node->name.length));
	if (options.stays_disabled)
		return;
	OK(fi_ep_bind(node->ep, &node->av->fid, 0));
	OK(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV | options.bind_flags));
	if (options.counts) {
		open_counter(node, &node->sent, queue.wait_obj, FI_SEND | FI_READ | FI_WRITE);
		open_counter(node, &node->received, queue.wait_obj,
			     FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE);
	}
	OK(fi_enable(node->ep));
}

static void
close_if_open(void *object)
{
	if (object)
		OK(fi_close(object));
}

void
node_close_endpoint(struct node *node)
{
	close_if_open(node->ep);
	node->ep = NULL;
}

void
node_close(struct node *node)
{
	void *objects[] = { node->ep, node->region, node->sent,	  node->received,
			    node->cq, node->av,	    node->domain, node->fabric };

	fi_freeinfo(node->info);
	*node = (struct node){ 0 };
	for (size_t i = 0; i < COUNT_OF(objects); i++)
		close_if_open(objects[i]);
}

fi_addr_t
meet(struct node *node, const struct name *name)
{
	assert_int_equal(fi_av_insert(node->av, name->bytes, 1, &node->peer, 0, NULL), 1);
	return node->peer;
}

void
open_pair(struct node_options options)
{
	node_open(a, options);
	node_open(b, options);
	meet(a, &b->name);
	meet(b, &a->name);
}

char *
expose(struct node *node, size_t length, uint64_t access)
{
	char *memory = blank(length);

	OK(fi_mr_reg(node->domain, memory, length, access, 0, KEY, 0, &node->region, NULL));
	return memory;
}

const char *
port_of(const struct node *node)
{
	static char text[128];
	size_t length = sizeof(text);

	fi_av_straddr(node->av, node->name.bytes, text, &length);
	*strrchr(text, '/') = '\0';
	return strrchr(text, ':') + 1;
}

uint64_t
now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void
keep_waiting(uint64_t since_ms)
{
	uint64_t waited_ms = now_ms() - since_ms;

	assert_in_range(waited_ms, 0, PATIENCE_MS);
	for (size_t i = 0; i < COUNT_OF(nodes); i++)
		if (nodes[i].cq && !nodes[i].is_absent)
			fi_cq_read(nodes[i].cq, NULL, 0);
	/* Long waits are for timers, and need not cost a core. */
	if (waited_ms > 5)
		usleep(waited_ms > 200 ? 1000 : 50);
}

struct fi_cq_err_entry
next_entry(struct node *node)
{
	struct fi_cq_err_entry entry = { 0 };
	ssize_t result;

	for (uint64_t since_ms = now_ms();
	     (result = fi_cq_readfrom(node->cq, &entry, 1, &node->source)) == -FI_EAGAIN;)
		keep_waiting(since_ms);
	if (result == -FI_EAVAIL) {
		result = fi_cq_readerr(node->cq, &entry, 0);
		assert_true(entry.err > 0);
	}
	assert_int_equal(result, 1);
	return entry;
}

struct fi_cq_err_entry
expect(struct node *node, const void *context, int error)
{
	struct fi_cq_err_entry entry = next_entry(node);

	if (entry.err != error || entry.op_context != context)
		fail_msg("expected %p with \"%s\", not %p with \"%s\" (%s)", context,
			 fi_strerror(error), entry.op_context, fi_strerror(entry.err),
			 entry.err ? (char *)entry.err_data : "");
	return entry;
}

void
expect_nothing(struct node *node)
{
	struct fi_cq_tagged_entry entry;

	assert_int_equal(fi_cq_read(node->cq, &entry, 1), -FI_EAGAIN);
}

static void
pass_marker(struct node *from, struct node *to)
{
	POST(receive_with(to, NULL, 0, SETTLING_TAG, to, FI_COMPLETION));
	POST(fi_tinject(from->ep, NULL, 0, from->peer, SETTLING_TAG));
	expect(to, to, 0);
}

void
settle(struct node *from, struct node *to)
{
	pass_marker(from, to);
	pass_marker(to, from);
}

ssize_t
send_with(struct node *node, const void *bytes, size_t length, uint64_t tag, void *context,
	  uint64_t flags)
{
	const struct iovec part = { (void *)bytes, length };

	return fi_tsendmsg(
		node->ep, &(struct fi_msg_tagged){ &part, NULL, 1, node->peer, tag, 0, context, 0 },
		flags);
}

ssize_t
receive_with(struct node *node, void *bytes, size_t length, uint64_t tag, void *context,
	     uint64_t flags)
{
	const struct iovec part = { bytes, length };

	return fi_trecvmsg(
		node->ep,
		&(struct fi_msg_tagged){ &part, NULL, 1, FI_ADDR_UNSPEC, tag, 0, context, 0 },
		flags);
}

char *
blank(size_t length)
{
	assert_true(buffer_count < BUFFERS_MAX);
	return buffers[buffer_count++] = calloc(1, MAX(length, 1));
}

char *
pattern(size_t length)
{
	static uint64_t state = 1;
	size_t count = howmany(length, sizeof(state));
	uint64_t *words = (void *)blank(count * sizeof(state)), word = state;

	for (size_t i = 0; i < count; i++)
		words[i] = (word = word * 6364136223846793005u + 1442695040888963407u) | 1;
	state = word;
	return (char *)words;
}

/* cmocka's own compares a byte at a time. */
void
assert_same(const void *got, const void *expected, size_t length)
{
	if (memcmp(got, expected, length) != 0)
		assert_memory_equal(got, expected, length);
}
