/*
 * Finding a connection a path that works (see RFC 9000, 8.2 and 9). A connection takes its peer's
 * packets from any address, but sends only on a path where the peer has answered a challenge.
 * Challenges keep no state, so any number can be under way, and the first to be answered wins.
 */
#ifndef ENGINE_PATH_PROBE_H
#define ENGINE_PATH_PROBE_H

#include "engine/endpoint.h"

/*
 * Whether the endpoint takes a packet of this type that has its index and token, but other
 * addresses.
 */
bool path_probe_admits(const struct weft_endpoint *endpoint, const struct path_addresses *addresses,
		       uint8_t type);

/*
 * Call it before input_packet() for a packet that was so admitted. An answer to a connect's earlier
 * attempt takes the connect back there. Returns false if the packet has been dealt with.
 */
bool path_probe_screen(struct weft_endpoint *endpoint, const struct path_addresses *arrival,
		       const struct wire_packet *packet);

/* The peer's newest packet has come by another path. Challenges that path. */
void path_probe_follow(struct weft_endpoint *endpoint, const struct path_addresses *arrival);

/* Takes a verified CHALLENGE or RESPONSE. */
void path_probe_input(struct weft_endpoint *endpoint, const struct path_addresses *arrival,
		      const struct wire_header *header);

/* Tries other addresses and source ports. Call it when timers_run() doubts the path. */
void path_probe_search(struct weft_endpoint *endpoint);

#endif
