#include "transport/path/path.h"

#include <weft.h>

#include "transport/wire/wire.h"

/* NOLINTNEXTLINE(misc-redundant-expression) */
_Static_assert(CONGESTION_BEAT_NS == WIRE_BEAT_NS, "an ack's beat goes to the controller as it is");

void
path_init(struct path *path, const struct path_addresses *addresses, uint16_t packet_bytes)
{
	*path = (struct path){
		.addresses = *addresses,
		.pmtu.packet_bytes = packet_bytes,
	};
}

void
path_guess_rtt(struct path *path, uint64_t rtt_ns)
{
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		rtt_init(&path->rtt[priority], rtt_ns);
}

bool __rte_noinline
path_start_recovery(struct path *path, unsigned priority, struct pool *pool, uint32_t next_number,
		    uint64_t now_ns)
{
	path->recovery[priority] = pool_allocate(pool, sizeof(struct recovery));
	if (!path->recovery[priority])
		return false;
	path_restart_recovery(path, priority, next_number, now_ns);
	return true;
}

void
path_restart_recovery(struct path *path, unsigned priority, uint32_t next_number, uint64_t now_ns)
{
	struct recovery *recovery = path->recovery[priority];
	const struct congestion_setup setup = {
		.now_ns = now_ns,
		.next_number = next_number,
		.packet_bytes = path->pmtu.packet_bytes,
		.high_priority = priority == WEFT_HIGH,
		.is_unlimited = path->is_lossless,
	};

	*recovery = (struct recovery){ .loss_deadline_ns = NEVER };
	congestion_init(&recovery->congestion, &setup);
}

void
path_end_recovery(struct path *path, unsigned priority, struct pool *pool)
{
	pool_release(pool, path->recovery[priority], sizeof(struct recovery));
	path->recovery[priority] = NULL;
}

void
path_restart(struct path *path, uint32_t next_number, uint64_t now_ns)
{
	pmtu_restart(&path->pmtu);
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		struct recovery *recovery = path->recovery[priority];

		/* The old RTT is the best guess for the timers, until the first sample. */
		rtt_init(&path->rtt[priority], path->rtt[priority].smoothed_ns);
		if (!recovery)
			continue;

		const struct stall_times stalls = recovery->stalls;

		path_restart_recovery(path, priority, next_number, now_ns);
		recovery->stalls = stalls;
	}
}
