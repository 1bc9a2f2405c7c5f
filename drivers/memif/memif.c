#include "drivers/memif/memif.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_ether.h>
#include <rte_kvargs.h>

#include "drivers/ethdev/pool.h"
#include "drivers/memif/relay.h"
#include "support/error.h"

/* The device's own defaults and limits. */
#define DEFAULT_SOCKET "/run/memif.sock"
#define RING_SIZE_LOG2_MAX 14
#define SECRET_LENGTH_MAX 23

struct settings {
	bool server;
	bool refuses_strangers;
	struct unix_address socket;
	char others[256]; /* the arguments that the device gets as they are, each after a comma */
};

static bool
is_either(const char *value, const char *one, const char *other)
{
	return strcmp(value, one) == 0 || strcmp(value, other) == 0;
}

static bool
is_number(const char *value, unsigned long least, unsigned long most)
{
	char *end;
	unsigned long number = strtoul(value, &end, 10);

	return *end == '\0' && number >= least && number <= most;
}

/*
 * The device answers one unknown key by ignoring every argument, and takes much else on trust.
 * Returns what it should have been, or NULL if the argument is fine.
 */
static const char *
expectation(const char *key, const char *value, uint32_t mtu)
{
	struct rte_ether_addr mac;

	if (!value || !*value)
		return "key=value";
	if (strcmp(key, "role") == 0)
		return is_either(value, "server", "client") || is_either(value, "master", "slave")
			       ? NULL
			       : "server or client";
	if (strcmp(key, "socket") == 0)
		return strlen(value) <= UNIX_NAME_LENGTH_MAX ? NULL : "at most 107 characters";
	if (strcmp(key, "socket-abstract") == 0)
		return is_either(value, "yes", "no") ? NULL : "yes or no";
	if (strcmp(key, "id") == 0)
		return is_number(value, 0, UINT32_MAX) ? NULL : "a number of 32 bits";
	/* The device mishandles frames that span buffers. */
	if (strcmp(key, "bsize") == 0)
		return is_number(value, mtu + RTE_ETHER_HDR_LEN, UINT16_MAX)
			       ? NULL
			       : "room for the MTU and 14 bytes, up to 65535";
	if (strcmp(key, "rsize") == 0)
		return is_number(value, 1, RING_SIZE_LOG2_MAX) ? NULL : "an exponent from 1 to 14";
	if (strcmp(key, "mac") == 0)
		return rte_ether_unformat_addr(value, &mac) == 0 ? NULL : "an Ethernet address";
	if (strcmp(key, "secret") == 0)
		return strlen(value) <= SECRET_LENGTH_MAX ? NULL : "at most 23 characters";
	/* The device loses the mbufs in its rings whenever the peer leaves. */
	if (strcmp(key, "zero-copy") == 0)
		return strcmp(value, "no") == 0 ? NULL : "no, as Weft does not support it";
	return "one of role, socket, socket-abstract, id, bsize, rsize, mac and secret";
}

static int
read_arguments(const struct rte_kvargs *arguments, uint32_t mtu, struct settings *settings)
{
	const char *socket_name = DEFAULT_SOCKET;
	bool abstract = true;
	size_t used = 0;

	*settings = (struct settings){ 0 };
	for (unsigned i = 0; i < arguments->count; i++) {
		const char *key = arguments->pairs[i].key;
		const char *value = arguments->pairs[i].value;
		const char *expected = expectation(key, value, mtu);

		if (expected)
			return error_set(-EINVAL, "memif argument \"%s\": expected %s", key,
					 expected);
		if (strcmp(key, "role") == 0)
			settings->server = is_either(value, "server", "master");
		else if (strcmp(key, "socket") == 0)
			socket_name = value;
		else if (strcmp(key, "socket-abstract") == 0)
			abstract = strcmp(value, "yes") == 0;
		else
			used += snprintf(settings->others + used, sizeof(settings->others) - used,
					 ",%s=%s", key, value);
		if (used >= sizeof(settings->others))
			return error_set(-EINVAL, "the memif arguments are too long");
	}
	/* An abstract socket has no permissions, so any user could take either side's place. */
	settings->refuses_strangers = abstract && !rte_kvargs_count(arguments, "secret");
	unix_address_set(&settings->socket, socket_name, abstract);
	return 0;
}

static int
read_settings(const struct device *device, uint32_t mtu, struct settings *settings)
{
	struct rte_kvargs *arguments = rte_kvargs_parse(device->arguments, NULL);

	if (!arguments)
		return error_set(-EINVAL,
				 "expected memif arguments like role=server,socket=/tmp/x");

	int status = read_arguments(arguments, mtu, settings);

	rte_kvargs_free(arguments);
	return status;
}

static int
check(const struct device *device, const struct driver_config *config, const char **member)
{
	uint32_t mtu = config->options.mtu;
	struct settings settings;

	*member = "mtu";
	if (mtu > RTE_ETHER_MTU)
		return error_set(-EINVAL, "expected at most %u, which is all that memif carries",
				 RTE_ETHER_MTU);
	*member = "device";
	return read_settings(device, mtu, &settings);
}

/*
 * Gives the device a socket of its own that leads to the relay. It is a file only until it is bound
 * and open; from then on nobody else can reach it, and no death leaves it behind.
 */
static int
attach_to_relay(const struct device *named, const struct settings *settings,
		struct memif_relay *relay)
{
	char directory[] = P_tmpdir "/weft-XXXXXX";
	char path[sizeof(directory) + sizeof("/memif")];
	char arguments[sizeof(settings->others) + 2 * sizeof(struct sockaddr_un)];
	struct device device = *named;
	int status = 0;

	if (!mkdtemp(directory))
		return error_set(-errno, "cannot make a directory in %s: %s", P_tmpdir,
				 strerror(errno));
	snprintf(path, sizeof(path), "%s/memif", directory);
	if (!settings->server)
		status = memif_relay_listen_for_device(relay, path);
	if (status == 0) {
		snprintf(arguments, sizeof(arguments), "role=%s,socket-abstract=no,socket=%s%s",
			 settings->server ? "server" : "client",
			 settings->server ? path : relay->device_address.name.sun_path,
			 settings->others);
		device.arguments = arguments;
		status = device_attach(&device, &relay->port.id);
	}
	if (status == 0 && settings->server) {
		status = memif_relay_hold_device_socket(relay, path);
		if (status < 0)
			device_detach(relay->port.id);
	}
	unlink(path);
	rmdir(directory);
	return status;
}

static void
close_port(struct ethdev_port *port)
{
	device_detach(port->id);
	pool_free(port->id);
	memif_relay_destroy((struct memif_relay *)port);
}

/* The relay must be there before the device, so the EAL may not attach it. */
static uint32_t
plan(const struct device *device, const struct driver_config *config, struct driver_needs *needs)
{
	memcpy(needs->own_device, device->name, sizeof(needs->own_device));
	return config->options.mtu;
}

static int
open_link(const struct device *device, const struct driver_config *config,
	  struct driver_link **link)
{
	struct settings settings = { 0 };
	struct memif_relay *relay;
	uint16_t port_id;

	/* A port that the application attached has to do without a relay. */
	if (device_find_port(device, &port_id))
		return port_open_default(device, config, link);

	int status = read_settings(device, config->options.mtu, &settings);

	if (status == 0)
		status = memif_relay_create(&settings.socket, settings.server, &relay);
	if (status != 0)
		return status;
	relay->refuses_strangers = settings.refuses_strangers;
	status = attach_to_relay(device, &settings, relay);
	if (status < 0) {
		memif_relay_destroy(relay);
		return status;
	}
	relay->port.closed = close_port;
	return port_open(&relay->port, config, link);
}

const struct device_kind memif_kind = {
	.prefix = "net_memif",
	.check = check,
	.plan = plan,
	.open = open_link,
};
