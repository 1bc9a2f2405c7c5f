/* A UDP datagram on its way. */
#ifndef SIM_PACKET_H
#define SIM_PACKET_H

#include <sys/queue.h>

#include "test/sim/world/world.h"
#include "transport/wire/seal.h"

struct host;

struct packet {
	struct timer hop; /* fires where the packet gets next */
	TAILQ_ENTRY(packet) in_list;
	LIST_ENTRY(packet) in_world;
	struct host *from;
	struct host *to;
	uint16_t from_port;
	uint16_t to_port;
	uint8_t from_alias; /* which of the host's addresses */
	uint8_t to_alias;
	uint8_t error; /* of a report with LINK_MARK_REFUSED */
	uint16_t length;
	uint8_t marks;
	bool corrupted;
	/* Last, and no longer than `length`, so that a sanitizer sees a read past the end. */
	uint8_t data[];
};

TAILQ_HEAD(packet_list, packet);

/* Addressed like `model`. */
struct packet *packet_new(const struct packet *model, const void *data, size_t length);
struct packet *packet_copy(const struct packet *packet);

/* What ICMP, or with LINK_MARK_REFUSED its own host, tells the packet's sender. */
struct packet *packet_report(const struct packet *packet, uint8_t marks, uint8_t error);

void packet_free(struct packet *packet);

void packets_begin(void);

/* Frees those still in flight or kept by a test. */
void packets_end(void);

/* The first of the list, now the caller's, or NULL. */
struct packet *packet_take(struct packet_list *list);
void packet_list_free(struct packet_list *list);

/* Of a well-formed packet. */
struct wire_packet packet_parse(const struct packet *packet);
struct wire_header packet_header(const struct packet *packet);
struct wire_hello packet_hello(const struct packet *packet);

/* False if the packet has no acknowledgement of that priority. */
bool packet_ack(const struct packet *packet, unsigned priority, struct wire_ack *ack);

/* Fails the test unless the packet is one that doc/protocol.md lets a worker send. */
void packet_check(const struct packet *packet);

void packet_trace(const struct packet *packet, const char *fate);

#endif
