/* A NAT in front of a host. It maps the ports that the host's link picks, and no listener's. */
#ifndef SIM_NAT_H
#define SIM_NAT_H

#include "test/sim/world/packet.h"

/* All zero maps each address and port to itself. */
struct nat {
	uint8_t alias; /* the host's address that the world sees */
	uint8_t shift; /* of the ports */
};

/* Each forgets every mapping, so that packets for the old ones are dropped. */
void nat_change_ports(struct nat *nat);
void nat_change_address(struct nat *nat);

void nat_outbound(const struct nat *nat, struct packet *packet);

/* Returns false if the packet has no mapping. */
bool nat_inbound(const struct nat *nat, struct packet *packet);

#endif
