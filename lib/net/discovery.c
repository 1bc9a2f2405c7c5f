#include "net/discovery.h"

#include <netinet/icmp6.h>

#include "net/groups.h"
#include "net/resolution.h"

/* No router passes a packet on with this, so it proves that the sender is on the link. */
#define UNROUTED_HOP_LIMIT 255

#define OPTION_UNIT_BYTES 8
#define FLAG_SOLICITED 0x40
#define FLAG_OVERRIDE 0x20

/* A solicitation or an advertisement. Options follow. */
struct message {
	uint8_t type, code;
	uint16_t checksum;
	uint8_t flags, reserved[3];
	uint8_t target[16];
};

struct mac_option {
	uint8_t type, units;
	struct rte_ether_addr mac;
};

static uint8_t
mac_option_of(uint8_t type)
{
	return type == ND_NEIGHBOR_SOLICIT ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR;
}

static void
send_message(struct net *net, uint8_t type, uint8_t flags, const struct link_address *target,
	     const struct link_address *destination, const struct rte_ether_addr *mac)
{
	struct message *message = (struct message *)draft_of(net);
	struct mac_option *option = (struct mac_option *)(message + 1);
	bool asks = type == ND_NEIGHBOR_SOLICIT;
	const struct envelope envelope = {
		.mac = mac ? *mac : group_mac(destination),
		.source = asks ? net->config.subnet.address : *target,
		.destination = *destination,
		.hop_limit = UNROUTED_HOP_LIMIT,
	};

	*message = (struct message){ .type = type, .flags = flags };
	memcpy(message->target, target->ip, sizeof(message->target));
	*option = (struct mac_option){ mac_option_of(type), 1, net->config.mac };
	count(net, asks ? LINK_SOLICITATIONS_SENT : LINK_ADVERTISEMENTS_SENT);
	packet_send_icmp(net, envelope, sizeof(*message) + sizeof(*option));
}

void
discovery_ask(struct net *net, const struct link_address *neighbour,
	      const struct rte_ether_addr *mac)
{
	const struct link_address group = group_soliciting(neighbour);

	send_message(net, ND_NEIGHBOR_SOLICIT, 0, neighbour, mac ? neighbour : &group, mac);
}

static void
advertise_to_all(struct net *net, const struct link_address *own)
{
	send_message(net, ND_NEIGHBOR_ADVERT, FLAG_OVERRIDE, own, &group_of_all_nodes, NULL);
}

void
discovery_announce(struct net *net)
{
	advertise_to_all(net, &net->config.subnet.address);
}

/* Finds the sender's MAC: in its option, or else the frame's. False if anything is malformed. */
static bool
read_mac(const struct packet *packet, struct rte_ether_addr *mac)
{
	*mac = packet->ethernet->src_addr;
	for (unsigned offset = sizeof(struct message); offset < packet->payload_bytes;) {
		const struct mac_option *option =
			(const struct mac_option *)(packet->payload + offset);
		unsigned left = packet->payload_bytes - offset;

		if (left < sizeof(*option) || option->units == 0 ||
		    option->units > left / OPTION_UNIT_BYTES)
			return false;
		if (option->type == mac_option_of(packet->payload[0]))
			*mac = option->mac;
		offset += option->units * OPTION_UNIT_BYTES;
	}
	return rte_is_valid_assigned_ether_addr(mac);
}

static void
on_solicitation(struct net *net, const struct packet *packet, const struct link_address *target,
		const struct rte_ether_addr *mac)
{
	const struct neighbour_update update = { .neighbour = packet->source, .mac = *mac };

	if (!owns_address(net, target)) {
		count(net, LINK_DROP_OTHER_HOST);
	} else if (!link_address_is_unicast(&packet->source)) {
		/* Another host is checking that the address is free before it takes it. */
		if (!kernel_speaks_for(net))
			advertise_to_all(net, target);
	} else {
		if (!kernel_speaks_for(net))
			send_message(net, ND_NEIGHBOR_ADVERT, FLAG_SOLICITED | FLAG_OVERRIDE,
				     target, &packet->source, mac);
		if (subnet_is_neighbour(&net->config.subnet, &packet->source))
			resolution_hear(net, &update, packet->now_ns);
	}
}

static void
on_advertisement(struct net *net, const struct packet *packet, const struct link_address *target,
		 const struct rte_ether_addr *mac)
{
	uint8_t flags = ((const struct message *)packet->payload)->flags;
	bool answers_us = flags & FLAG_SOLICITED && owns_address(net, &packet->destination);
	const struct neighbour_update update = { *target, *mac, .overheard = !answers_us };

	if (owns_address(net, target) && !rte_is_same_ether_addr(mac, &net->config.mac))
		count(net, LINK_ADDRESS_CONFLICTS);
	else if (subnet_is_neighbour(&net->config.subnet, target) &&
		 (answers_us || flags & FLAG_OVERRIDE))
		resolution_hear(net, &update, packet->now_ns);
	else
		count(net, LINK_DROP_OTHER_HOST);
}

void
discovery_receive(struct net *net, const struct packet *packet)
{
	const struct message *message = (const struct message *)packet->payload;
	struct link_address target = { 0 };
	struct rte_ether_addr mac;

	if (packet->payload_bytes < sizeof(*message) || message->code != 0 ||
	    packet->hop_limit != UNROUTED_HOP_LIMIT || !read_mac(packet, &mac)) {
		count(net, LINK_DROP_MALFORMED);
		return;
	}
	memcpy(target.ip, message->target, sizeof(target.ip));
	if (message->type == ND_NEIGHBOR_SOLICIT)
		on_solicitation(net, packet, &target, &mac);
	else
		on_advertisement(net, packet, &target, &mac);
}
