#include "link/peer.h"

#include <errno.h>

#include "support/error.h"

#define BLANKS " \t"

int
link_peer_split(const char *text, char entries[LINK_PEER_ADDRESSES_MAX][LINK_HOST_TEXT_BYTES])
{
	const char *at = text;

	for (int count = 0; count < LINK_PEER_ADDRESSES_MAX; at++) {
		const char *start = at + strspn(at, BLANKS);
		size_t length = strcspn(start, ",");
		struct link_address ignored;

		at = start + length;
		while (length > 0 && strchr(BLANKS, start[length - 1]))
			length--;
		if (length == 0 && strchr(text, ','))
			return error_set(-EINVAL,
					 "expected an address on each side of a comma in \"%s\"",
					 text);
		if (length >= LINK_HOST_TEXT_BYTES)
			return error_set(-EINVAL,
					 "expected a host and a port, but \"%.32s...\" is too long",
					 start);
		memcpy(entries[count], start, length);
		entries[count][length] = '\0';
		if (link_address_check(entries[count++], &ignored) < 0)
			return -EINVAL;
		if (*at == '\0')
			return count;
	}
	return error_set(-EINVAL, "expected at most %u addresses of one peer, not \"%s\"",
			 LINK_PEER_ADDRESSES_MAX, text);
}

int
link_peer_gather(const char *text, link_host_resolver *resolve, void *context,
		 struct link_address addresses[LINK_PEER_ADDRESSES_MAX],
		 struct error_text *left_out)
{
	char entries[LINK_PEER_ADDRESSES_MAX][LINK_HOST_TEXT_BYTES];
	int entry_count = link_peer_split(text, entries);
	int status = entry_count;
	unsigned count = 0;

	left_out->text[0] = '\0';
	if (entry_count < 0)
		return entry_count;
	for (int i = 0; i < entry_count; i++) {
		/* A name with many addresses leaves a place for each entry after it. */
		unsigned limit = LINK_PEER_ADDRESSES_MAX - (unsigned)(entry_count - 1 - i);
		struct link_address found[LINK_PEER_ADDRESSES_MAX];

		status = resolve(context, entries[i], found);
		if (status < 0)
			error_text_append(left_out, "%s%s", left_out->text[0] ? "; " : "",
					  error_last());
		for (int j = 0; j < status && count < limit; j++)
			count = link_address_add(addresses, count, &found[j]);
	}
	return count > 0 ? (int)count : error_set(status, "%s", left_out->text);
}

static int
resolve_on_link(void *context, const char *text,
		struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	struct weft_link *link = context;

	return link->ops->resolve(link, text, addresses);
}

int
link_peer_resolve(struct weft_link *link, const char *text,
		  struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	struct error_text left_out;

	return link_peer_gather(text, resolve_on_link, link, addresses, &left_out);
}
