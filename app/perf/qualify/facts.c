#include "app/perf/qualify/facts.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_version.h>

#include <weft_eal.h>

#include "app/perf/run/port.h"

#define SECRET_KEY "secret="

/* The EAL takes any unambiguous start of --vfio-vf-token. */
#define TOKEN_OPTION "--vfio-v"

char *
facts_clean(char *text)
{
	for (char *at = text; (at = strstr(at, SECRET_KEY));) {
		at += strlen(SECRET_KEY);

		size_t length = strcspn(at, ",");

		if (length) {
			*at = '*';
			memmove(at + 1, at + length, strlen(at + length) + 1);
		}
	}
	for (char *at = text; *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
	return text;
}

static PRINTF_LIKE(3) void note(json_t *facts, const char *name, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) >= 0) {
		json_object_set_new(facts, name, json_string(facts_clean(text)));
		free(text);
	}
	va_end(arguments);
}

/* Notes what follows the key, and its separator, on the file's first line that starts with it. */
static void
note_from_file(json_t *facts, const char *name, const char *path, const char *key)
{
	FILE *file = fopen(path, "re");
	char line[256];

	while (file && !json_object_get(facts, name) && fgets(line, sizeof(line), file)) {
		if (strncmp(line, key, strlen(key)) != 0)
			continue;

		const char *value = line + strlen(key) + strspn(line + strlen(key), "\t :=\"");

		note(facts, name, "%.*s", (int)strcspn(value, "\"\n"), value);
	}
	if (file)
		fclose(file);
}

static void
note_settings(json_t *facts, const struct client *client)
{
	const struct weft_link_options *options = &client->link.options;
	const struct settings *settings = client->settings;
	struct error_text text;

	error_text_set(&text, "driver %s, address %s", options->driver,
		       options->address ? options->address : "any");
	if (options->gateway)
		error_text_append(&text, ", gateway %s", options->gateway);
	if (options->vlan)
		error_text_append(&text, ", VLAN %u", options->vlan);
	if (options->mtu)
		error_text_append(&text, ", MTU %u", options->mtu);
	note(facts, "link", "%s, %s", text.text, options->key_file ? "encrypted" : "not encrypted");
	note(facts, "listener", "%s",
	     address_format(settings->listener.host, settings->listener.port).text);
	if (options->device)
		note(facts, "device", "%s", options->device);
	text.text[0] = '\0';
	for (unsigned i = 0; i < settings->eal_argument_count; i++) {
		const char *argument = settings->eal_arguments[i];
		bool is_token = strncmp(argument, TOKEN_OPTION, strlen(TOKEN_OPTION)) == 0;

		error_text_append(&text, "%s%s", i ? " " : "",
				  is_token ? "--vfio-vf-token=*" : argument);
		i += is_token && !strchr(argument, '=');
	}
	if (*text.text)
		note(facts, "eal", "%s", text.text);
}

bool
facts_inspect_port(const struct client *client, uint16_t *port, struct rte_eth_dev_info *info)
{
	return client->link.handle && link_is_on_device(&client->link) &&
	       port_find_open(NULL, port) && rte_eth_dev_info_get(*port, info) == 0;
}

static bool
checks_received(const struct rte_eth_dev_info *info)
{
	return info->rx_offload_capa &
	       (RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_UDP_CKSUM);
}

static bool
sums_transmitted(const struct rte_eth_dev_info *info)
{
	return info->tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
}

static bool
has_interrupts(uint16_t port)
{
	return rte_eth_dev_rx_intr_ctl_q_get_fd(port, 0) > 0;
}

bool
facts_has_offloads(const struct client *client)
{
	struct rte_eth_dev_info info;
	uint16_t port;

	return facts_inspect_port(client, &port, &info) &&
	       (checks_received(&info) || sums_transmitted(&info));
}

bool
facts_worker_naps(const struct client *client)
{
	struct rte_eth_dev_info info;
	uint16_t port;

	return facts_inspect_port(client, &port, &info) && !has_interrupts(port);
}

static bool
read_statistics(const struct client *client, uint16_t *port, struct rte_eth_stats *stats)
{
	struct rte_eth_dev_info info;

	return facts_inspect_port(client, port, &info) && rte_eth_stats_get(*port, stats) == 0;
}

bool
facts_device_refuses_frames(const struct client *client)
{
	struct rte_eth_stats stats;
	uint16_t port;

	return read_statistics(client, &port, &stats) && stats.oerrors > stats.opackets;
}

static void
note_port(json_t *facts, const struct client *client)
{
	struct rte_eth_dev_info info;
	struct rte_eth_link link;
	char text[256];
	uint16_t port, mtu;

	if (!facts_inspect_port(client, &port, &info))
		return;
	note(facts, "driver", "%s", info.driver_name);
	if (rte_dev_bus_info(info.device))
		note(facts, "bus", "%s", rte_dev_bus_info(info.device));
	note(facts, "firmware", "%s",
	     rte_eth_dev_fw_version_get(port, text, sizeof(text)) == 0 ? text : "not given");
	if (rte_eth_link_get_nowait(port, &link) == 0)
		note(facts, "state", "%s, %u Mb/s, %s duplex", link.link_status ? "up" : "down",
		     link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? 0 : link.link_speed,
		     link.link_duplex ? "full" : "half");
	note(facts, "port", "MTU %u of %u, up to %u queues, receive interrupts %s",
	     rte_eth_dev_get_mtu(port, &mtu) == 0 ? mtu : 0, info.max_mtu,
	     RTE_MIN(info.max_rx_queues, info.max_tx_queues), has_interrupts(port) ? "on" : "off");
	note(facts, "offloads", "%sreceive checksums, %stransmit checksums, %sRSS",
	     checks_received(&info) ? "" : "no ", sums_transmitted(&info) ? "" : "no ",
	     info.flow_type_rss_offloads ? "" : "no ");
	note(facts, "memory", "%s, %s addresses, the device on node %d",
	     rte_eal_has_hugepages() ? "hugepages" : "no hugepages",
	     rte_eal_iova_mode() == RTE_IOVA_PA ? "physical" : "virtual",
	     rte_eth_dev_socket_id(port));
}

json_t *
facts_gather(const struct client *client)
{
	json_t *facts = json_object();
	struct utsname system;

	note(facts, "weft", "%s, on %s", WEFT_VERSION, rte_version());
	note_from_file(facts, "system", "/etc/os-release", "PRETTY_NAME");
	if (uname(&system) == 0)
		note(facts, "kernel", "%s %s, %ld CPUs", system.release, system.machine,
		     sysconf(_SC_NPROCESSORS_ONLN));
	note_from_file(facts, "cpu", "/proc/cpuinfo", "model name");
	note_settings(facts, client);
	note_port(facts, client);
	return facts;
}

void
facts_add_to(json_t *totals, const char *name, uint64_t value)
{
	if (value)
		json_object_set_new(totals, name,
				    json_integer(json_integer_value(json_object_get(totals, name)) +
						 (json_int_t)value));
}

void
facts_add_device_drops(const struct client *client, json_t *totals)
{
	struct rte_eth_stats stats;
	uint16_t port;

	if (!read_statistics(client, &port, &stats))
		return;
	facts_add_to(totals, "imissed", stats.imissed);
	facts_add_to(totals, "ierrors", stats.ierrors);
	facts_add_to(totals, "oerrors", stats.oerrors);
	facts_add_to(totals, "rx_nombuf", stats.rx_nombuf);
	rte_eth_stats_reset(port);
}
