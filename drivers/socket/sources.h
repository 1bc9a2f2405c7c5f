/*
 * For a link on any address: which of the host's addresses each peer last sent to, since the peer
 * accepts answers from that one only.
 *
 * A cache of fixed size, which a peer's next datagram repairs. All of a link's queues share it
 * without a lock, as one may receive what another answers.
 */
#ifndef DRIVERS_SOCKET_SOURCES_H
#define DRIVERS_SOCKET_SOURCES_H

#include <stdatomic.h>

#include "link/link.h"

#define SOURCES_SETS 65536
#define SOURCES_WAYS 4

struct source {
	uint64_t ip[2]; /* the bytes of a struct link_address */
	uint64_t interface; /* for a link-local address; otherwise 0 */
};

struct source_entry {
	_Atomic uint64_t ip[2];
	_Atomic uint64_t interface;
	_Atomic uint64_t seal; /* of the key and the rest, so a torn entry is a miss; 0 if unused */
};

/* Starts zeroed. Only the pages in use take memory. */
struct sources {
	struct source_entry sets[SOURCES_SETS][SOURCES_WAYS];
};

/* The key is the datagram's peer and local port. */
void sources_note(struct sources *sources, const struct link_datagram *datagram,
		  const struct source *source);
bool sources_find(struct sources *sources, const struct link_datagram *datagram,
		  struct source *source);
void sources_forget(struct sources *sources, const struct link_datagram *datagram);

#endif
