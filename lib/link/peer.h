/* A peer as users write it: "host:port", or several of those separated by commas. */
#ifndef LINK_PEER_H
#define LINK_PEER_H

#include "link/link.h"
#include "support/error_text.h"

/*
 * Fills in the peer's addresses in the order in which to try them, without duplicates, and returns
 * how many there are: at least 1. Looking up a name may block. An entry that gives the link no
 * usable address is left out. If nothing remains, or any entry is malformed, it returns a negative
 * errno and sets the last error.
 */
int link_peer_resolve(struct weft_link *link, const char *text,
		      struct link_address addresses[LINK_PEER_ADDRESSES_MAX]);

/* As `resolve` in struct link_ops. */
typedef int link_host_resolver(void *context, const char *text,
			       struct link_address addresses[LINK_PEER_ADDRESSES_MAX]);

/*
 * As link_peer_resolve(), with `resolve` in place of an open link. `left_out` gets the reason for
 * each entry that was left out, or "".
 */
int link_peer_gather(const char *text, link_host_resolver *resolve, void *context,
		     struct link_address addresses[LINK_PEER_ADDRESSES_MAX],
		     struct error_text *left_out);

/* The longest "name:port", and its terminator. */
#define LINK_HOST_TEXT_BYTES 261

/* Cuts the list into its entries and returns how many, or -EINVAL if any of them is malformed. */
int link_peer_split(const char *text, char entries[LINK_PEER_ADDRESSES_MAX][LINK_HOST_TEXT_BYTES]);

#endif
