/* The interface or DPDK device on which a domain opens its link. */
#ifndef FABRIC_OBJECTS_LINK_CHOICE_H
#define FABRIC_OBJECTS_LINK_CHOICE_H

#include "fabric/settings.h"

struct link_choice {
	char name[FI_NAME_MAX]; /* of the interface or the device, and so of the domain */
	struct address address;
	unsigned mtu; /* or 0 */
	bool is_interface;
};

/* What the program has asked for. Each may be NULL or 0. */
struct link_wishes {
	const char *name;
	const struct address *source;
	const struct address *destination;
	uint32_t address_format;
};

bool link_choice_suits(const struct link_choice *place, const struct link_wishes *wishes);

/* Returns 0 or -FI_ENODATA. */
int link_choice_find(const struct settings *settings, const struct link_wishes *wishes,
		     struct link_choice *place);

/* Names the link, for a peer that cannot be reached by it. */
struct error_text link_choice_hint(const struct link_choice *place);

/* Each opens a link, and logs the cause of a failure. */
int link_choice_open_link(const struct settings *settings, const struct link_choice *place,
			  uint8_t dscp, struct weft_link **link);
int link_choice_open_shm(const struct settings *settings, struct weft_link **link);

/* Sets the address's `locality`. It stays 0 if the host cannot be told from others. */
void link_choice_locality(struct address *address);

#endif
