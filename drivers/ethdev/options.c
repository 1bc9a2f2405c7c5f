#include "drivers/ethdev/options.h"

#include <errno.h>

#include "support/error.h"
#include "tap/taps.h"

#define VLAN_MAX 4094

static int
check_vlan(const struct weft_link_options *options)
{
	if (options->vlan > VLAN_MAX)
		return error_set(-EINVAL, "expected a VLAN from 1 to %u, not %u", VLAN_MAX,
				 options->vlan);
	return 0;
}

const struct driver_option port_gateway_option = {
	.key = { "gateway", "gateway", "ethdev, ring: the router to other subnets",
		 offsetof(struct weft_link_options, gateway), WEFT_LINK_KEY_TEXT },
	.noun = "gateway",
	.hint = "the kernel's routes apply to a socket, and the server's to a shared link",
};

const struct driver_option port_vlan_option = {
	.key = { "vlan", "vlan", "ethdev, ring: the VLAN to tag frames with",
		 offsetof(struct weft_link_options, vlan), WEFT_LINK_KEY_UINT16, VLAN_MAX },
	.noun = "VLAN",
	.hint = "give a socket the address of a VLAN interface, and a shared link's VLAN to its "
		"server",
	.check = check_vlan,
};

int
port_read_subnet(struct driver_config *config, const char **member)
{
	const struct weft_link_options *options = &config->options;

	*member = "address";
	/* A link without an address carries only raw frames. */
	if (!options->address && !options->gateway && !options->vlan)
		return serve_check(config, member);
	if (subnet_parse(options->address ? options->address : "", &config->subnet) < 0)
		return -EINVAL;
	*member = "mtu";
	if (!link_address_is_ipv4(&config->subnet.address) && options->mtu < RTE_IPV6_MIN_MTU)
		return error_set(-EINVAL, "expected an MTU of at least %u for IPv6, not %u",
				 RTE_IPV6_MIN_MTU, options->mtu);
	*member = "gateway";
	return subnet_set_gateway(&config->subnet, options->gateway) < 0
		       ? -EINVAL
		       : serve_check(config, member);
}

int
port_check_peer(const struct driver_config *config, const char *text)
{
	return subnet_check_peer(&config->subnet, text);
}

int
port_resolve_peer(const struct driver_config *config, const char *text,
		  struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	return subnet_resolve(&config->subnet, text, addresses);
}

int
port_check_tap(const struct driver_config *config, const struct link_tap_config *tap,
	       const char **member)
{
	return net_tap_check(&config->subnet, tap, member);
}
