#include "test/sim/world/nat.h"

#include "test/sim/world/host.h"

#define SHIFTS ((UINT16_MAX + 1 - DEVICE_FIRST_FREE_PORT) / DEVICE_FREE_PORTS)

void
nat_change_ports(struct nat *nat)
{
	nat->shift = (nat->shift + 1) % SHIFTS;
}

void
nat_change_address(struct nat *nat)
{
	nat->alias = (nat->alias + 1) % HOST_ALIASES;
}

void
nat_outbound(const struct nat *nat, struct packet *packet)
{
	if (packet->from_port < DEVICE_FIRST_FREE_PORT)
		return;
	packet->from_alias = nat->alias;
	packet->from_port += nat->shift * DEVICE_FREE_PORTS;
}

bool
nat_inbound(const struct nat *nat, struct packet *packet)
{
	if (packet->to_port < DEVICE_FIRST_FREE_PORT || (packet->marks & LINK_MARK_REFUSED))
		return true;
	if (packet->to_alias != nat->alias ||
	    (packet->to_port - DEVICE_FIRST_FREE_PORT) / DEVICE_FREE_PORTS != nat->shift)
		return false;
	packet->to_alias = 0;
	packet->to_port -= nat->shift * DEVICE_FREE_PORTS;
	return true;
}
