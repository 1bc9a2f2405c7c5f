/*
 * Laying a connection's packets out. Each function uses up a packet number, and returns the length.
 */
#ifndef TRANSPORT_WIRE_COMPOSE_H
#define TRANSPORT_WIRE_COMPOSE_H

#include "transport/connection.h"

/* Acknowledgements that are due ride along if they fit. */
uint16_t compose_segment(struct connection *connection, const struct send_queue *queue,
			 const struct segment *segment, uint32_t sequence, uint8_t flags,
			 uint8_t *start);

uint16_t compose_part(struct connection *connection, const struct send_flow *flow,
		      uint32_t sequence, uint8_t flags, unsigned index, uint8_t *start);

/* A STATUS with what is due, or a failed connection's RESET. */
uint16_t compose_status(struct connection *connection, uint8_t *start);

uint16_t compose_size_probe(struct connection *connection, uint16_t packet_bytes, uint8_t *start);

/* A CHALLENGE or a RESPONSE. */
uint16_t compose_path_probe(struct connection *connection, enum wire_type type, uint8_t flags,
			    uint64_t nonce, uint8_t *start);

#endif
