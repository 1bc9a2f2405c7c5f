/* Which of the kernel's interfaces a socket link uses. */
#ifndef FABRIC_OBJECTS_INTERFACE_H
#define FABRIC_OBJECTS_INTERFACE_H

#include "fabric/objects/link_choice.h"

/* Returns 0 or -FI_ENODATA. */
int interface_choose(const struct settings *settings, const struct link_wishes *wishes,
		     struct link_choice *place);

#endif
