/*
 * Where the processes of a shm link meet, and who may join them. Each port is a Unix socket. By
 * default it has an abstract name, which needs no file and goes with its process.
 */
#ifndef DRIVERS_SHM_NAMES_H
#define DRIVERS_SHM_NAMES_H

#include <stdint.h>

#include "drivers/unix_socket.h"

#define SHM_FILE_PREFIX "weft-"
#define SHM_FOLDER_LENGTH_MAX (UNIX_NAME_LENGTH_MAX - strlen("/" SHM_FILE_PREFIX "65535"))

struct shm_names {
	char folder[UNIX_NAME_LENGTH_MAX]; /* or "" */
	struct unix_access access; /* of the sockets in it */
	uid_t user;
};

/* `folder` may be NULL. Removes the sockets that dead processes left. Sets the last error. */
int shm_names_init(struct shm_names *names, const char *folder);

/* These two return a descriptor or a negative errno. */
int shm_names_listen(const struct shm_names *names, uint16_t port);
int shm_names_connect(const struct shm_names *names, uint16_t port);

void shm_names_unlisten(const struct shm_names *names, uint16_t port, int listener);

/* Whether a process of this user may be a peer, once it has reached the socket. */
bool shm_names_admit(const struct shm_names *names, uid_t user);

#endif
