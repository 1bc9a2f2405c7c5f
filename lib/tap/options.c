/* Reading and checking a tap's options. */
#include <errno.h>
#include <inttypes.h>

#include "support/error.h"
#include "support/sized.h"
#include "support/util.h"
#include "tap/taps.h"

#define BUFFER_MIN_BYTES (128 * KIB)
#define BUFFER_DEFAULT_BYTES (16 * MIB)
#define BUFFER_MAX_BYTES (64 * KIB * MIB)

static int
read_group(struct link_tap_config *config, const struct weft_tap_options *options,
	   const char **member)
{
	*member = "group";
	if (options->group && (link_address_parse_local(options->group, &config->group) != 0 ||
			       !link_address_is_multicast(&config->group)))
		return error_set(
			-EINVAL,
			"expected a multicast address like 239.1.2.3 or ff15::1, not \"%s\"",
			options->group);
	if (options->group && !options->port)
		return error_set(-EINVAL, "a group needs a port to receive on");
	*member = "source";
	if (!options->source)
		return 0;
	if (!options->group)
		return error_set(-EINVAL, "a source narrows down a group, and there is no group");
	if (link_address_parse_local(options->source, &config->source) != 0 ||
	    !link_address_is_unicast(&config->source) ||
	    link_address_family(&config->source) != link_address_family(&config->group))
		return error_set(-EINVAL, "expected a host's %s address, not \"%s\"",
				 link_address_is_ipv4(&config->group) ? "IPv4" : "IPv6",
				 options->source);
	link_address_set_scope(&config->source, 0);
	return 0;
}

static int
read_destination(struct tap_options *ours, const char *to)
{
	struct link_tap_config *config = &ours->config;
	int status = link_address_check(to, &config->destination);

	if (status > 0)
		ours->name = to;
	if (status != 0)
		return MIN(status, 0);
	if (link_address_is_any(&config->destination))
		return error_set(-EINVAL, "expected a host, group or broadcast address, not \"%s\"",
				 to);
	if (!link_address_is_any(&config->group) &&
	    link_address_family(&config->group) != link_address_family(&config->destination))
		return error_set(-EINVAL, "expected an address of the group's family, not \"%s\"",
				 to);
	return 0;
}

int
tap_options_read(struct tap_options *ours, const struct weft_tap_options *theirs,
		 const char **member)
{
	struct link_tap_config *config = &ours->config;
	struct weft_tap_options options;

	*member = "size";
	if (options_read(&options, sizeof(options), theirs) < 0)
		return -EINVAL;
	*ours = (struct tap_options){
		.config = { .frames = options.capture || options.inject,
			    .receives = options.capture || options.port,
			    .sends = options.inject || options.to,
			    .ttl = options.ttl,
			    .port = options.port },
		.buffer_bytes = options.buffer_bytes ? options.buffer_bytes : BUFFER_DEFAULT_BYTES,
	};
	*member = "buffer_bytes";
	if (ours->buffer_bytes < BUFFER_MIN_BYTES || ours->buffer_bytes > BUFFER_MAX_BYTES)
		return error_set(-EINVAL, "expected a buffer from 128 KiB to 64 GiB, not %" PRIu64,
				 ours->buffer_bytes);
	*member = options.capture ? "capture" : "inject";
	if (config->frames &&
	    (options.port || options.to || options.group || options.source || options.ttl))
		return error_set(-EINVAL, "a tap is for frames or for UDP, not both");
	if (read_group(config, &options, member) < 0)
		return -EINVAL;
	*member = "port";
	if (!config->receives && !config->sends)
		return error_set(-EINVAL, "a tap needs one of port, to, capture and inject");
	*member = "to";
	if (options.to && read_destination(ours, options.to) < 0)
		return -EINVAL;
	if (!config->ttl)
		config->ttl = link_address_is_multicast(&config->destination) ? 1 : HOP_LIMIT;
	return 0;
}
