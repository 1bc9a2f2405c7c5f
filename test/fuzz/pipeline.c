/* The same bytes as a pipeline file, as lines or records to cut, and as a packet to hash. */
#include <net/if.h>
#include <netdb.h>
#include <pcap/dlt.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/fuzz/fuzz.h"

#include "pipeline/cli/describe.h"
#include "pipeline/file/splitter.h"
#include "pipeline/stages/shared/flow_hash.h"

static struct catalogue *catalogue;
static int file; /* in memory */
static char path[32];

/*
 * These replace the calls with which libpcap looks up the names in a filter's expression, and the
 * mlx5 driver an interface.
 */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int
getaddrinfo(const char *name __rte_unused, const char *service __rte_unused,
	    const struct addrinfo *hints __rte_unused, struct addrinfo **result __rte_unused)
{
	return EAI_NONAME;
}

int
getnetbyname_r(const char *name __rte_unused, struct netent *entry __rte_unused,
	       char *buffer __rte_unused, size_t bytes __rte_unused, struct netent **result,
	       int *error)
{
	*result = NULL;
	*error = HOST_NOT_FOUND;
	return 0;
}

int
getprotobyname_r(const char *name __rte_unused, struct protoent *entry __rte_unused,
		 char *buffer __rte_unused, size_t bytes __rte_unused, struct protoent **result)
{
	*result = NULL;
	return 0;
}

int ether_hostton(const char *name, void *address);

int
ether_hostton(const char *name __rte_unused, void *address __rte_unused)
{
	return -1;
}

unsigned
if_nametoindex(const char *name __rte_unused)
{
	return 0;
}

struct ibv_device **ibv_get_device_list(int *count);

struct ibv_device **
ibv_get_device_list(int *count __rte_unused)
{
	return NULL;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void
require_one_line(const struct error_text *problem)
{
	require(problem->text[0] && !strchr(problem->text, '\n'));
}

static void
load_and_describe(const uint8_t *data, size_t size)
{
	struct error_text problem = { "" };
	struct plan_eal eal;
	size_t length;
	char *text;

	require(pwrite(file, data, size, 0) == (ssize_t)size && ftruncate(file, size) == 0);

	struct plan *plan = plan_load(catalogue, path, NULL, 0, &problem);

	if (!plan) {
		require_one_line(&problem);
		return;
	}

	FILE *out = open_memstream(&text, &length);

	plan_eal(plan, NULL, 0, &eal);
	if (describe_plan(plan, &eal, out, &problem))
		require_one_line(&problem);
	describe_graph(plan, out);
	fclose(out);
	require(length > 2 && strcmp(text + length - 2, "}\n") == 0);
	free(text);
	plan_free(plan);
}

/* Each message must be the next bytes of the input, however that is divided into chunks. */
static void
cut(const uint8_t *data, size_t size, enum file_format format, size_t chunk_bytes,
    uint32_t limit_bytes)
{
	struct splitter splitter = { format, limit_bytes };
	size_t prefix_bytes = format == FORMAT_LINES ? 0 : RECORD_LENGTH_BYTES;
	static struct message messages[BATCH_MAX];
	struct error_text problem = { "" };
	struct iovec chunk = { 0 };
	size_t offered = 0, matched = 0;
	bool at_end = false;
	int count = 0;

	while (count >= 0 && !at_end) {
		if (!chunk.iov_len) {
			chunk = (struct iovec){ (void *)(data + offered),
						MIN(chunk_bytes, size - offered) };
			offered += chunk.iov_len;
		}
		at_end = !chunk.iov_len;
		count = at_end ? splitter_finish(&splitter, messages, &problem)
			       : splitter_split(&splitter, &chunk, messages, &problem);
		for (int i = 0; i < count; i++) {
			matched += prefix_bytes + messages[i].length;
			require(messages[i].length <= limit_bytes && matched <= size);
			require(memcmp(messages[i].data, data + matched - messages[i].length,
				       messages[i].length) == 0);
		}
	}
	require(count < 0 ? problem.text[0] != '\0' : matched == size);
	splitter_destroy(&splitter);
}

static void
hash(const uint8_t *data, size_t size)
{
	/* As in a file's header: Ethernet, raw IP of either or one family, and Linux's two. */
	static const uint32_t link_types[] = { DLT_EN10MB, 101,		  DLT_IPV4,
					       DLT_IPV6,   DLT_LINUX_SLL, DLT_LINUX_SLL2 };

	for (size_t i = 0; i < COUNT_OF(link_types); i++) {
		struct flow_hasher hasher = { 0 };
		uint32_t first = flow_hash_packet(&hasher, link_types[i], data, size);

		require(flow_hash_packet(&hasher, link_types[i], data, size) == first);
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned choice = size ? data[size - 1] : 0;

	load_and_describe(data, size);
	cut(data, size, FORMAT_LINES, 1 + choice * 8, 200);
	cut(data, size, FORMAT_RECORDS, 1 + choice % 16, 200);
	hash(data, size);
	return 0;
}

int
LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	struct error_text problem;
	FILE *seed = seed_open("records", 0);

	if (seed) {
		seed_put(seed, 2, 0, 0, 0, 'a', '\n', 0, 0, 0, 0, 1, 0, 0, 0, 2);
		fclose(seed);
	}
	for (unsigned version = 4; version <= 6 && (seed = seed_open("packet", version));
	     version += 2) {
		const uint8_t packet[64] = { version << 4 | 5, [9] = IPPROTO_UDP };

		fwrite(packet, sizeof(packet), 1, seed);
		fclose(seed);
	}
	if ((seed = seed_open("filter", 0))) {
		fputs("{\"pipelines\":[{\"stages\":[{\"type\":\"read\",\"path\":\"-\",\"format\":"
		      "\"pcap\"},"
		      "{\"type\":\"filter\",\"expression\":\"udp port 7400 or host a.invalid\"},"
		      "{\"type\":\"discard\"}]}]}",
		      seed);
		fclose(seed);
	}
	json_object_seed(1);
	catalogue = catalogue_create(NULL, &problem);
	file = memfd_create("pipeline", 0);
	require(catalogue && file >= 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	return 0;
}
