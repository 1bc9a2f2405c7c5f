/*
 * Who has each port of a served link. The clients' ports are also in a file beside the socket, so
 * that a restarted server keeps them for their owners. A lock on that file keeps a second server
 * out. One thread at a time.
 */
#ifndef DRIVERS_SERVE_OWNERS_H
#define DRIVERS_SERVE_OWNERS_H

#include <stdbool.h>
#include <stdint.h>

/* As it is in the file, at the port's place. All zeroes is the server itself, or nobody. */
struct owner {
	uint64_t link_id;
	int32_t process; /* or 0 */
	uint32_t user;
};

struct owners {
	int file;
	uint64_t kept_until_ns; /* for a port that has an owner and no user */
	struct owner *by_port;
	uint16_t *users; /* the queues that have each port */
};

/* Sets the last error if it fails. */
int owners_open(struct owners *owners, const char *socket_path);
void owners_close(struct owners *owners);

/*
 * Counts one more user, unless another has the port or it is kept for another. The server itself
 * may take a kept port by its number, which `is_chosen` says.
 */
bool owners_take(struct owners *owners, uint16_t port, const struct owner *owner, bool is_chosen);

/* With `keeps`, the port waits for its owner after its last user. */
void owners_give_back(struct owners *owners, uint16_t port, bool keeps);

#endif
