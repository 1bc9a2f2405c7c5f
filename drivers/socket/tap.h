/* A UDP tap as a kernel socket of its own. */
#ifndef DRIVERS_SOCKET_TAP_H
#define DRIVERS_SOCKET_TAP_H

#include "tap/tap.h"

/* `local` is the link's address. -EINVAL sets the last error and the option at fault. */
int socket_check_tap_on(const struct link_address *local, const struct link_tap_config *config,
			const char **member);

/* Sets the last error if it fails. */
int socket_open_tap(const struct link_address *local, uint8_t dscp, const struct link_tap *wanted,
		    struct link_tap **opened);

/* tap_socket.c */

/* Returns the bound socket, which has joined its group, or a negative errno with the last error. */
int tap_socket_open(const struct link_address *local, uint8_t dscp,
		    const struct link_tap_config *config, int *family);

/* The index of the interface on which such a socket joins the group, or 0. */
unsigned tap_socket_group_interface(const struct link_address *local,
				    const struct link_address *group);

/* Lets nothing more in. What has arrived can still be read. */
void tap_socket_seal(int descriptor);
void tap_socket_leave(int descriptor, const struct link_address *local,
		      const struct link_tap_config *config);

#endif
