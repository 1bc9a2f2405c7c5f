/*
 * Tells routers and snooping switches of the taps' groups: IGMPv3 (RFC 3376) or MLDv2 (RFC 3810),
 * and the older versions while a querier speaks those.
 */
#ifndef TAP_MEMBERSHIP_H
#define TAP_MEMBERSHIP_H

#include "tap/taps.h"

/* The caller has the taps' lock. They do nothing for a tap without a group. */
void membership_join(struct net *net, struct net_tap *tap, uint64_t now_ns);
void membership_leave(struct net *net, const struct net_tap *tap, uint64_t now_ns);

/* These implement the hooks of the same names in struct net_tap_hooks, and take the lock. */
void membership_rejoin(struct net *net, uint64_t now_ns);
void membership_run_timers(struct net *net, uint64_t now_ns);
void membership_receive_igmp(struct net *net, const struct packet *packet);
void membership_hear_query(struct net *net, const struct link_address *group, unsigned delay_ms,
			   bool old_version, uint64_t now_ns);

#endif
