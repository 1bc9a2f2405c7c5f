/*
 * Serves a link to other processes, which open it with drivers/shared. The link's workers relay the
 * clients' datagrams as they poll, and have ports of their own beside the clients'.
 */
#ifndef DRIVERS_SERVE_SERVE_H
#define DRIVERS_SERVE_SERVE_H

#include <sys/types.h>

#include "drivers/driver.h"
#include "drivers/shared/protocol.h"

extern const struct driver_option serve_option, serve_mode_option, serve_group_option;

/* For the `check` of a driver that takes those options, once the subnet has been read. */
int serve_check(struct driver_config *config, const char **member);

/*
 * Replaces a link that drivers/steering has wrapped with a wrapper that owns it, and opens the
 * socket. A failure sets the last error and changes nothing.
 */
int serve_wrap(struct driver_link **link, const struct driver_config *config);

/* The two calls below are for the queue's worker. This one gives it a share of clients. */
void serve_start(struct server *server, unsigned queue_id);

/* X(identifier, public name). doc/sharing.md says what each counts. */
#define CLIENT_COUNTERS(X) \
	X(CLIENT_PACKETS_RECEIVED, "packets_received") \
	X(CLIENT_PACKETS_SENT, "packets_sent") \
	X(CLIENT_RECEIVED_BYTES, "received_bytes") \
	X(CLIENT_SENT_BYTES, "sent_bytes") \
	X(CLIENT_BINDS_REFUSED, "binds_refused") \
	X(CLIENT_DROP_BEHIND, "drop_client_behind") \
	X(CLIENT_DROP_FOREIGN_PORT, "drop_foreign_port") \
	X(CLIENT_DROP_MALFORMED, "drop_malformed") \
	X(CLIENT_DROP_SILENT_HOSTS, "drop_silent_hosts") \
	X(CLIENT_DROP_UNSENT, "drop_unsent")

enum client_counter {
#define X(identifier, name) identifier,
	CLIENT_COUNTERS(X)
#undef X
	CLIENT_COUNTER_COUNT
};

/* One queue of one client's link. */
struct client_info {
	uint32_t id;
	pid_t process; /* 0 if it is in another namespace */
	uid_t user;
	char program[16]; /* printable ASCII */
	uint64_t counters[CLIENT_COUNTER_COUNT];
	unsigned port_count;
	uint16_t ports[SHARED_PORTS_MAX];
};

/* The queue's client that has the lowest id from `id` on, or NULL. */
const struct client_info *serve_client_from(const struct server *server, unsigned queue_id,
					    uint32_t id);

#endif
