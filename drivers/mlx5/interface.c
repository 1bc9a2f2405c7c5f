#include "drivers/mlx5/interface.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/if_vlan.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <rte_string_fns.h>

#include "support/error.h"

static int
ask_kernel(unsigned long request, void *argument)
{
	int descriptor = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (descriptor < 0)
		return -errno;

	int status = ioctl(descriptor, request, argument) < 0 ? -errno : 0;

	close(descriptor);
	return status;
}

int
interface_read(unsigned index, struct interface *interface)
{
	struct ifreq request = { 0 };

	if (!if_indextoname(index, request.ifr_name))
		return error_set(-ENODEV, "the device has no interface in this network namespace");

	int status = ask_kernel(SIOCGIFMTU, &request);

	if (status < 0)
		return error_set(status, "cannot read the MTU of %s: %s", request.ifr_name,
				 strerror(-status));
	interface->index = index;
	interface->mtu = request.ifr_mtu;
	memcpy(interface->name, request.ifr_name, sizeof(interface->name));
	return 0;
}

static bool
is_vlan_of(const struct interface *candidate, const struct interface *port, uint16_t vlan)
{
	struct vlan_ioctl_args id = { .cmd = GET_VLAN_VID_CMD };
	struct vlan_ioctl_args lower = { .cmd = GET_VLAN_REALDEV_NAME_CMD };

	rte_strscpy(id.device1, candidate->name, sizeof(id.device1));
	rte_strscpy(lower.device1, candidate->name, sizeof(lower.device1));
	return ask_kernel(SIOCGIFVLAN, &id) == 0 && id.u.VID == vlan &&
	       ask_kernel(SIOCGIFVLAN, &lower) == 0 && strcmp(lower.u.device2, port->name) == 0;
}

static bool
is_address(const struct sockaddr *theirs, const struct link_address *ours)
{
	struct link_address address;

	if (!theirs || theirs->sa_family != link_address_family(ours))
		return false;
	link_address_from_sockaddr(&address, theirs);
	link_address_set_scope(&address, 0);
	return link_address_same_host(&address, ours);
}

static int
refuse_address(const struct interface *port, uint16_t vlan, const struct link_address *address)
{
	char ip[INET6_ADDRSTRLEN];
	char where[sizeof("an interface for VLAN 65535 on ")] = "";

	link_address_format_ip(address, ip, sizeof(ip));
	if (vlan)
		snprintf(where, sizeof(where), "an interface for VLAN %u on ", vlan);
	return error_set(-EADDRNOTAVAIL,
			 "%s is not an address of %s%s; the kernel answers neighbours for an "
			 "isolated link, so add it there with `ip address add`",
			 ip, where, port->name);
}

int
interface_find_owner(const struct interface *port, uint16_t vlan,
		     const struct link_address *address, struct interface *owner)
{
	struct ifaddrs *addresses;
	bool found = false;

	if (getifaddrs(&addresses) < 0)
		return error_set(-errno, "cannot list the kernel's addresses: %s", strerror(errno));
	for (const struct ifaddrs *entry = addresses; entry && !found; entry = entry->ifa_next)
		found = is_address(entry->ifa_addr, address) &&
			interface_read(if_nametoindex(entry->ifa_name), owner) == 0 &&
			(vlan ? is_vlan_of(owner, port, vlan) : owner->index == port->index);
	freeifaddrs(addresses);
	return found ? 0 : refuse_address(port, vlan, address);
}

static int
bind_to(int descriptor, const struct interface *owner, const struct link_address *address)
{
	struct sockaddr_in6 name; /* the longer of the two kinds */
	socklen_t bytes = link_address_to_sockaddr(address, link_address_family(address), &name);

	name.sin6_scope_id = owner->index;
	return bind(descriptor, (struct sockaddr *)&name, bytes);
}

int
interface_reserve(const struct interface *owner, const struct link_address *address)
{
	int descriptor = socket(link_address_family(address), SOCK_DGRAM | SOCK_CLOEXEC, 0);

	/* Nobody reads what slips past a rule, and a new IPv6 address is tentative for a while. */
	if (descriptor >= 0 &&
	    setsockopt(descriptor, SOL_SOCKET, SO_RCVBUF, &(int){ 0 }, sizeof(int)) == 0 &&
	    setsockopt(descriptor, IPPROTO_IP, IP_FREEBIND, &(int){ 1 }, sizeof(int)) == 0 &&
	    bind_to(descriptor, owner, address) == 0)
		return descriptor;

	int cause = errno;

	if (descriptor >= 0)
		close(descriptor);
	return error_set(-cause, "cannot reserve port %u of %s with the kernel: %s", address->port,
			 owner->name, strerror(cause));
}
