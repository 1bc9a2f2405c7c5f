/* The public calls that check a peer's addresses and look its names up. */
#include <string.h>

#include <weft_eal.h>

#include "link/peer.h"
#include "support/error.h"
#include "support/error_text.h"
#include "weft/link_options.h"

_Static_assert(WEFT_PEER_TEXT_BYTES / WEFT_ADDRESS_TEXT_BYTES >= LINK_PEER_ADDRESSES_MAX,
	       "room for every address, and a comma or the terminator after each");

int
weft_peer_check(const struct weft_link_options *options, const char *peer)
{
	char entries[LINK_PEER_ADDRESSES_MAX][LINK_HOST_TEXT_BYTES];
	struct link_options checked;
	int status = link_options_read(&checked, options, NULL);

	if (status != 0)
		return status;

	int count = link_peer_split(peer ? peer : "", entries);

	for (int i = 0; i < count && status == 0; i++)
		status = checked.driver->check_peer(&checked.config, entries[i]);
	return count < 0 ? count : status;
}

int
weft_peer_resolve(struct weft_link *link, const char *peer, char address[WEFT_ADDRESS_TEXT_BYTES])
{
	struct link_address found[LINK_PEER_ADDRESSES_MAX];
	int count = link_peer_resolve(link, peer ? peer : "", found);

	if (count < 0)
		return count;
	link_address_format(found, address, WEFT_ADDRESS_TEXT_BYTES);
	return 0;
}

static int
resolve_entry(void *context, const char *text,
	      struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	const struct link_options *link = context;

	return link->driver->resolve_peer(&link->config, text, addresses);
}

int
weft_peer_lookup(const struct weft_link_options *options, const char *peer,
		 char addresses[WEFT_PEER_TEXT_BYTES])
{
	struct link_address found[LINK_PEER_ADDRESSES_MAX];
	struct link_options link;
	struct error_text left_out;
	int status = link_options_read(&link, options, NULL);

	if (status != 0)
		return status;

	int count = link_peer_gather(peer ? peer : "", resolve_entry, &link, found, &left_out);

	if (count < 0)
		return count;
	for (int i = 0; i < count; i++) {
		if (i > 0)
			*addresses++ = ',';
		link_address_format(&found[i], addresses, WEFT_ADDRESS_TEXT_BYTES);
		addresses += strlen(addresses);
	}
	return left_out.text[0] ? error_set(1, "%s", left_out.text) : 0;
}
