#include "drivers/socket/local_addresses.h"

static unsigned
find(struct local_addresses *addresses, const struct link_address *address)
{
	unsigned id = atomic_load(&addresses->count);

	while (id && !link_address_equal(&addresses->by_id[id], address))
		id--;
	return id;
}

uint8_t
local_addresses_id(struct local_addresses *addresses, const struct link_address *address)
{
	unsigned id = find(addresses, address);

	if (id)
		return id;
	pthread_mutex_lock(&addresses->lock);
	id = find(addresses, address);
	if (!id && atomic_load(&addresses->count) < UINT8_MAX) {
		id = atomic_load(&addresses->count) + 1;
		addresses->by_id[id] = *address;
		atomic_store(&addresses->count, id);
	}
	pthread_mutex_unlock(&addresses->lock);
	return id;
}
