/*
 * The host's addresses that peers have sent to, for a link on any address. A peer expects its
 * answers from the same one, so each gets a small number that travels with datagrams and stays with
 * the connection. Any thread.
 */
#ifndef DRIVERS_SOCKET_LOCAL_ADDRESSES_H
#define DRIVERS_SOCKET_LOCAL_ADDRESSES_H

#include <pthread.h>
#include <stdatomic.h>

#include "link/address.h"

struct local_addresses {
	pthread_mutex_t lock; /* for adding one */
	atomic_uint count;
	struct link_address by_id[UINT8_MAX + 1]; /* from 1 */
};

/* 0 if the table is full, which leaves the choice to the kernel. */
uint8_t local_addresses_id(struct local_addresses *addresses, const struct link_address *address);

#endif
