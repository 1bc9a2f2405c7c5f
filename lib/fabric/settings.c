#include "fabric/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The longest that Weft takes. A rank that a scheduler or a debugger has stopped is silent too. */
#define TIMEOUT_DEFAULT_NS (3600 * SECOND_NS)
#define UNEXPECTED_LIMIT_DEFAULT_BYTES (256u << 20)
#define PREFIX "FI_WEFT_"
#define LIST_SEPARATORS "; \t\r\n"

static const char *const parameters[][2] = {
	{ "iface", "Sockets: the interface, one of its addresses, or a subnet like "
		   "198.18.0.0/24 (default: that of the default route)" },
	{ "shm", "0: peers on this host are reached through the network too (default: 1)" },
	{ "device", "DPDK devices in place of sockets, one for each rank of a host, "
		    "between semicolons" },
	{ "shared", "The socket of a server that shares its port, in place of sockets" },
	{ "address", "DPDK: rank 0's address and prefix length, from which the ranks count "
		     "up; or one for each rank, between semicolons" },
	{ "gateway", "DPDK: the router to other subnets" },
	{ "eal", "DPDK: EAL options, between spaces" },
	{ "mtu", "The MTU (default: the interface's, or 1500 for DPDK)" },
	{ "key_file", "A file from weft-ctl keygen, to authenticate and encrypt" },
	{ "impair", "Faults to apply to what is sent, like "
		    "loss=0.01,reorder=0.01,duplicate=0,corrupt=0,seed=1" },
	{ "timeout", "The silence after which a peer is dead, like 500ms or 2min (default: 1h)" },
	{ "unexpected_limit", "An endpoint's memory for unmatched messages, past which "
			      "senders only announce them (default: 256MiB)" },
	{ "inject_complete", "1: sends that take the endpoint's default flags complete once "
			     "their buffer is free, whatever level those ask (default: 0)" },
	{ "batch", "Sends of this size or more that complete once their buffer is free wait "
		   "for the next poll, to share packets (default: 0, for none)" },
	{ "fail_any_source", "1: once a peer has died, receives from any source fail too "
			     "(default: 0)" },
};

void
settings_define(void)
{
	for (size_t i = 0; i < COUNT_OF(parameters); i++)
		fi_param_define(&provider, parameters[i][0], FI_PARAM_STRING, "%s",
				parameters[i][1]);
}

/* `name` is a variable's, after the prefix. libfabric looks for it in upper case. */
static bool
is_parameter(const char *name, size_t length)
{
	for (size_t i = 0; i < COUNT_OF(parameters); i++)
		if (strncasecmp(name, parameters[i][0], length) == 0 && !parameters[i][0][length])
			return strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == length;
	return false;
}

/* A mistyped FI_WEFT_KEY_FILE must not mean plain text. */
static int
check_names(void)
{
	for (char **variable = environ; variable && *variable; variable++) {
		size_t length = strcspn(*variable, "=");

		if (strncmp(*variable, PREFIX, strlen(PREFIX)) != 0 ||
		    is_parameter(*variable + strlen(PREFIX), length - strlen(PREFIX)))
			continue;
		warn("%.*s is no parameter; \"fi_info -g WEFT\" lists them\n", (int)length,
		     *variable);
		return -FI_EINVAL;
	}
	return 0;
}

static const char *
value_of(const char *name)
{
	char *text = NULL;

	fi_param_get(&provider, name, &text);
	return text;
}

static const char *
unless_empty(const char *name)
{
	const char *text = value_of(name);

	return text && text[0] ? text : NULL;
}

static int
refuse(const char *name, const char *expected, const char *text)
{
	warn("FI_WEFT_%s: expected %s, not \"%s\"\n", name, expected, text ? text : "");
	return -FI_EINVAL;
}

/* Returns false for a wrong value. A parameter that is not set leaves `value` alone. */
static bool
read_quantity(const char *name, enum quantity quantity, double least, double most, uint64_t *value)
{
	const char *text = unless_empty(name);
	long double number;

	if (!text)
		return true;
	if (!quantity_parse(quantity, text, &number) || number < least || number > most)
		return false;
	*value = (uint64_t)(number + 0.5L);
	return true;
}

static int
read_quantities(struct settings *settings)
{
	uint64_t mtu = 0;

	if (!read_quantity("timeout", QUANTITY_DURATION, 1e7, 3600e9, &settings->timeout_ns))
		return refuse("TIMEOUT", "from 10ms to 1h", value_of("timeout"));
	if (!read_quantity("unexpected_limit", QUANTITY_SIZE, 1, 0x1p50,
			   &settings->unexpected_limit_bytes))
		return refuse("UNEXPECTED_LIMIT", "a size like 256MiB",
			      value_of("unexpected_limit"));
	if (!read_quantity("batch", QUANTITY_SIZE, 0, 0x1p50, &settings->batch_bytes))
		return refuse("BATCH", "a size like 4KiB", value_of("batch"));
	if (!read_quantity("mtu", QUANTITY_SIZE, 1, UINT16_MAX, &mtu))
		return refuse("MTU", "a number of bytes", value_of("mtu"));
	settings->mtu = (unsigned)mtu;
	return 0;
}

/* NULL leaves the value alone. */
static bool
parse_flag(const char *text, bool *value)
{
	if (text)
		*value = strcmp(text, "1") == 0;
	return !text || *value || strcmp(text, "0") == 0;
}

static int
read_flags(struct settings *settings)
{
	if (!parse_flag(unless_empty("shm"), &settings->uses_shm))
		return refuse("SHM", "0 or 1", value_of("shm"));
	if (!parse_flag(unless_empty("inject_complete"), &settings->inject_complete))
		return refuse("INJECT_COMPLETE", "0 or 1", value_of("inject_complete"));
	if (!parse_flag(unless_empty("fail_any_source"), &settings->fail_any_source))
		return refuse("FAIL_ANY_SOURCE", "0 or 1", value_of("fail_any_source"));
	return 0;
}

/* Launchers tell a process its place. */
static unsigned
rank_from(const char *const *variables)
{
	for (; *variables; variables++) {
		const char *text = getenv(*variables);

		if (text)
			return (unsigned)strtoul(text, NULL, 10);
	}
	return 0;
}

static unsigned
world_rank(void)
{
	return rank_from(
		(const char *[]){ "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", NULL });
}

static unsigned
local_rank(void)
{
	return rank_from((const char *[]){ "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
					   "SLURM_LOCALID", NULL });
}

static int
read_impairment(const char *text, struct weft_impairment *impairment)
{
	char *const names[] = { "loss", "reorder", "duplicate", "corrupt", "seed", NULL };
	double seed = 0;
	double *const values[] = { &impairment->loss, &impairment->reorder, &impairment->duplicate,
				   &impairment->corrupt, &seed };
	char copy[SETTING_BYTES_MAX], *rest = copy;
	bool good = (size_t)snprintf(copy, sizeof(copy), "%s", text) < sizeof(copy);

	while (good && *(rest += strspn(rest, " "))) {
		long double number = 0;
		char *value;
		int which = getsubopt(&rest, names, &value);

		good = which >= 0 && value && quantity_parse(QUANTITY_COUNT, value, &number) &&
		       number >= 0 && number <= UINT32_MAX;
		if (good)
			*values[which] = (double)number;
	}
	if (!good)
		return refuse("IMPAIR",
			      "a list like loss=0.01,reorder=0.01,duplicate=0,corrupt=0,seed=1",
			      text);
	impairment->size = sizeof(*impairment);
	impairment->seed = (uint64_t)seed + ((uint64_t)world_rank() << 32);
	return 0;
}

/* Copies the item with this index, if there is one, and returns how many the list has. */
static unsigned
take_item(const char *list, unsigned index, char *item)
{
	unsigned count = 0;

	for (size_t length;
	     (length = strcspn(list += strspn(list, LIST_SEPARATORS), LIST_SEPARATORS));
	     list += length)
		if (count++ == index)
			snprintf(item, SETTING_BYTES_MAX, "%.*s", (int)length, list);
	return count;
}

static int
read_device_address(const char *list, struct settings *settings)
{
	char item[SETTING_BYTES_MAX] = "", *length = item, *end = item;
	bool counts_up = take_item(list ? list : "", 0, item) == 1;
	struct address *address = &settings->device_address;

	if (!list || (!counts_up && take_item(list, world_rank(), item) <= world_rank()))
		return refuse("ADDRESS", "one address with its prefix length, or one for each rank",
			      list);
	strsep(&length, "/");
	if (length && length[0])
		settings->prefix_length = (unsigned)MIN(strtoul(length, &end, 10), UINT8_MAX);
	if (!length || *end || address_look_up(item, NULL, FI_NUMERICHOST, address))
		return refuse("ADDRESS", "an address like 198.18.0.1/24", list);

	unsigned host_bits =
		(IN6_IS_ADDR_V4MAPPED(&address->host) ? 32 : 128) - settings->prefix_length;
	uint64_t first = ntohl(address->host.s6_addr32[3]),
		 own = first + (counts_up ? world_rank() : 0);

	if ((first ^ own) >> MIN(host_bits, 32))
		return refuse("ADDRESS", "a subnet with room for every rank", list);
	address->host.s6_addr32[3] = htonl((uint32_t)own);
	return 0;
}

int
settings_read(struct settings *settings)
{
	const char *devices = unless_empty("device"), *impairment = unless_empty("impair");

	*settings = (struct settings){
		.interface = unless_empty("iface"),
		.shared = unless_empty("shared"),
		.gateway = unless_empty("gateway"),
		.eal_arguments = unless_empty("eal"),
		/* An empty key file name is most likely a mistake, and must not mean plain text. */
		.key_file = value_of("key_file"),
		.timeout_ns = TIMEOUT_DEFAULT_NS,
		.uses_shm = true,
		.unexpected_limit_bytes = UNEXPECTED_LIMIT_DEFAULT_BYTES,
	};
	if (check_names() || read_quantities(settings) || read_flags(settings) ||
	    (impairment && read_impairment(impairment, &settings->impairment)))
		return -FI_EINVAL;
	if (!devices && (unless_empty("address") || settings->gateway || settings->eal_arguments)) {
		warn("FI_WEFT_ADDRESS, FI_WEFT_GATEWAY and FI_WEFT_EAL need FI_WEFT_DEVICE\n");
		return -FI_EINVAL;
	}
	if (settings->shared && (devices || settings->interface))
		return refuse(devices ? "DEVICE" : "IFACE", "nothing beside FI_WEFT_SHARED",
			      devices ? devices : settings->interface);
	if (!devices)
		return 0;
	if (settings->interface)
		return refuse("IFACE", "nothing beside FI_WEFT_DEVICE", settings->interface);
	if (take_item(devices, local_rank(), settings->device) <= local_rank())
		return refuse("DEVICE", "a device for each rank of this host", devices);
	return read_device_address(unless_empty("address"), settings);
}
