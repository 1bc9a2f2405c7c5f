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

char *
facts_clean(char *text)
{
	static const char *const secrets[] = { "secret=", "-token=", "-token " };

	for (size_t i = 0; i < RTE_DIM(secrets); i++) {
		for (char *at = text; (at = strstr(at, secrets[i]));) {
			at += strlen(secrets[i]);

			size_t length = strcspn(at, i == 0 ? "," : " ");

			if (length) {
				*at = '*';
				memmove(at + 1, at + length, strlen(at + length) + 1);
			}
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
	for (unsigned i = 0; i < settings->eal_argument_count; i++)
		error_text_append(&text, "%s%s", i ? " " : "", settings->eal_arguments[i]);
	if (*text.text)
		note(facts, "eal", "%s", text.text);
}

static bool
find_port(const struct client *client, uint16_t *port)
{
	return client->link.handle && link_is_on_device(&client->link) &&
	       port_find_open(NULL, port);
}

static void
note_port(json_t *facts, uint16_t port)
{
	struct rte_eth_dev_info info;
	struct rte_eth_link link;
	char text[256];
	uint16_t mtu;

	if (rte_eth_dev_info_get(port, &info) < 0)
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
	     RTE_MIN(info.max_rx_queues, info.max_tx_queues),
	     rte_eth_dev_rx_intr_ctl_q_get_fd(port, 0) > 0 ? "on" : "off");
	note(facts, "offloads", "receive %#llx, transmit %#llx, RSS %#llx",
	     (unsigned long long)info.rx_offload_capa, (unsigned long long)info.tx_offload_capa,
	     (unsigned long long)info.flow_type_rss_offloads);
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
	uint16_t port;

	note(facts, "weft", "%s, on %s", WEFT_VERSION, rte_version());
	note_from_file(facts, "system", "/etc/os-release", "PRETTY_NAME");
	if (uname(&system) == 0)
		note(facts, "kernel", "%s %s, %ld CPUs", system.release, system.machine,
		     sysconf(_SC_NPROCESSORS_ONLN));
	note_from_file(facts, "cpu", "/proc/cpuinfo", "model name");
	note_settings(facts, client);
	if (find_port(client, &port))
		note_port(facts, port);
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

	if (!find_port(client, &port) || rte_eth_stats_get(port, &stats) < 0)
		return;
	facts_add_to(totals, "imissed", stats.imissed);
	facts_add_to(totals, "ierrors", stats.ierrors);
	facts_add_to(totals, "oerrors", stats.oerrors);
	facts_add_to(totals, "rx_nombuf", stats.rx_nombuf);
	rte_eth_stats_reset(port);
}
