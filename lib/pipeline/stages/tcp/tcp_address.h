/* Addresses of tcp_in and tcp_out: "host:port", "[IPv6 address]:port", or a port on loopback. */
#ifndef PIPELINE_STAGES_TCP_TCP_ADDRESS_H
#define PIPELINE_STAGES_TCP_TCP_ADDRESS_H

#include <netdb.h>
#include <weft.h>

#include "pipeline/config/problem.h"

/* Looks up no name. */
int tcp_address_check(const char *text, struct json_path path, struct error_text *problem);

/* May block. Returns a list for freeaddrinfo(), or NULL with the cause in `problem`. */
struct addrinfo *tcp_address_lookup(const char *text, struct error_text *problem);

void tcp_address_format(const struct sockaddr *address, socklen_t bytes,
			char text[WEFT_ADDRESS_TEXT_BYTES]);

bool tcp_address_is_loopback(const struct sockaddr *address);

#endif
