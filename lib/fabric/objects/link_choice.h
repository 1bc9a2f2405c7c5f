/* Where a domain attaches to the network. */
#ifndef FABRIC_OBJECTS_LINK_CHOICE_H
#define FABRIC_OBJECTS_LINK_CHOICE_H

#include "fabric/settings.h"

struct place {
	char name[FI_NAME_MAX]; /* of the interface or the device, and so of the domain */
	struct address address;
	unsigned mtu; /* or 0 */
};

/* One that suits the settings, and the name and host unless they are NULL. Or -FI_ENODATA. */
int place_find(const struct settings *settings, const char *name, const struct address *host,
	       struct place *place);

/* It logs the cause of a failure. */
int place_open_link(const struct settings *settings, const struct place *place,
		    struct weft_link **link);

#endif
