/* The interface or DPDK device on which a domain opens its link. */
#ifndef FABRIC_OBJECTS_LINK_CHOICE_H
#define FABRIC_OBJECTS_LINK_CHOICE_H

#include "fabric/settings.h"

struct link_choice {
	char name[FI_NAME_MAX]; /* of the interface or the device, and so of the domain */
	struct address address;
	unsigned mtu; /* or 0 */
};

/*
 * Chooses a link that suits the settings, and the name and host unless they are NULL. Returns 0 or
 * -FI_ENODATA.
 */
int link_choice_find(const struct settings *settings, const char *name, const struct address *host,
		     struct link_choice *place);

/* Opens the link, and logs the cause of a failure. */
int link_choice_open_link(const struct settings *settings, const struct link_choice *place,
			  struct weft_link **link);

#endif
