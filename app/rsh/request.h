/* What the two ends tell each other through ssh. doc/protocol.md has the format. */
#ifndef RSH_REQUEST_H
#define RSH_REQUEST_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "support/error_text.h"

#define KEY_BYTES 32

/* Above the ports that Linux hands out by itself, and above mosh's. */
#define PORTS_DEFAULT "61001-61999"

/* Each member is a text. */
struct request {
	char *key; /* in hexadecimal, as in a key file */
	char *ports; /* empty for the far end's choice */
	char *timeout;
	char *command;
};

void request_write(const struct request *request, FILE *out);

/* Returns 0, or -1 with the cause. Either way, free the request. */
int request_read(struct request *request, FILE *in, struct error_text *problem);
void request_free(struct request *request);

/* The far end's answer, once it listens. */
struct offer {
	uint16_t port;
	char address[64]; /* at which ssh reached it, or empty */
};

void offer_write(const struct offer *offer, FILE *out);

/* Skips what the far shell's start-up files have printed. False if no offer comes. */
bool offer_read(struct offer *offer, FILE *in);

/* "PORT" or "FIRST-LAST". Returns 0, or -1 with the cause. */
int ports_parse(const char *text, uint16_t *first, uint16_t *last, struct error_text *problem);

#endif
