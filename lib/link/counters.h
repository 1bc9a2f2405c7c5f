#ifndef LINK_COUNTERS_H
#define LINK_COUNTERS_H

#include <stdint.h>

/* X(identifier, public name). doc/links.md says what each counts. */
#define LINK_COUNTERS(X) \
	X(LINK_PACKETS_RECEIVED, "packets_received") \
	X(LINK_PACKETS_SENT, "packets_sent") \
	X(LINK_DEVICE_FULL, "device_full") \
	X(LINK_DISCONNECTS, "disconnects") \
	X(LINK_STRANGERS_REFUSED, "strangers_refused") \
	X(LINK_LINK_DOWNS, "link_downs") \
	X(LINK_DEVICE_RESETS, "device_resets") \
	X(LINK_BUFFER_SHORTAGES, "buffer_shortages") \
	X(LINK_ARP_REQUESTS_SENT, "arp_requests_sent") \
	X(LINK_ARP_REPLIES_SENT, "arp_replies_sent") \
	X(LINK_SOLICITATIONS_SENT, "solicitations_sent") \
	X(LINK_ADVERTISEMENTS_SENT, "advertisements_sent") \
	X(LINK_GROUP_REPORTS_SENT, "group_reports_sent") \
	X(LINK_PINGS_ANSWERED, "pings_answered") \
	X(LINK_ICMP_ERRORS_SENT, "icmp_errors_sent") \
	X(LINK_ICMP_ERRORS_RECEIVED, "icmp_errors_received") \
	X(LINK_ADDRESS_CONFLICTS, "address_conflicts") \
	X(LINK_DROP_TRUNCATED, "drop_truncated") \
	X(LINK_DROP_OTHER_HOST, "drop_other_host") \
	X(LINK_DROP_OTHER_VLAN, "drop_other_vlan") \
	X(LINK_DROP_OTHER_PROTOCOL, "drop_other_protocol") \
	X(LINK_DROP_MALFORMED, "drop_malformed") \
	X(LINK_DROP_IP_CHECKSUM, "drop_ip_checksum") \
	X(LINK_DROP_UDP_CHECKSUM, "drop_udp_checksum") \
	X(LINK_DROP_ICMP_CHECKSUM, "drop_icmp_checksum") \
	X(LINK_DROP_FRAGMENT, "drop_fragment") \
	X(LINK_DROP_OVERSIZE, "drop_oversize") \
	X(LINK_DROP_CLOSED_PORT, "drop_closed_port") \
	X(LINK_DROP_NO_ROUTE, "drop_no_route") \
	X(LINK_DROP_UNRESOLVED, "drop_unresolved") \
	X(LINK_DROP_UNSENT, "drop_unsent") \
	X(LINK_DROP_RECEIVE_OVERFLOW, "drop_receive_overflow") \
	X(LINK_PACKETS_FORWARDED, "packets_forwarded") \
	X(LINK_DROP_WORKER_BEHIND, "drop_worker_behind") \
	X(LINK_PACKETS_RELAYED, "packets_relayed") \
	X(LINK_DROP_FOR_CLIENTS, "drop_for_clients") \
	X(LINK_CLIENTS_CUT_OFF, "clients_cut_off") \
	X(LINK_IMPAIR_LOST, "impair_lost") \
	X(LINK_IMPAIR_REORDERED, "impair_reordered") \
	X(LINK_IMPAIR_DUPLICATED, "impair_duplicated") \
	X(LINK_IMPAIR_CORRUPTED, "impair_corrupted")

enum link_counter {
#define X(identifier, name) identifier,
	LINK_COUNTERS(X)
#undef X
	LINK_COUNTER_COUNT
};

/* One thread at a time writes a set of counters, while any may read it. As cheap as `+=`. */
static inline void
link_count(uint64_t *counters, enum link_counter counter, uint64_t amount)
{
	__atomic_store_n(&counters[counter], counters[counter] + amount, __ATOMIC_RELAXED);
}

#endif
