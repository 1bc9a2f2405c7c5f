#include "pipeline/stages/tcp/tcp_address.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Copies the host out. Returns the port's digits, or NULL. */
static const char *
split(const char *text, char host[NI_MAXHOST])
{
	const char *colon = strrchr(text, ':');
	const char *port = colon ? colon + 1 : text;
	bool has_brackets = text[0] == '[' && colon && colon[-1] == ']';
	int length = colon ? (int)(colon - text) - 2 * has_brackets : 0;
	unsigned long number = strtoul(port, NULL, 10);

	if (port[strspn(port, "0123456789")] || number == 0 || number > UINT16_MAX ||
	    (colon && (length == 0 || length >= NI_MAXHOST)))
		return NULL;
	if (colon)
		snprintf(host, NI_MAXHOST, "%.*s", length, text + has_brackets);
	else
		snprintf(host, NI_MAXHOST, "127.0.0.1");
	return strpbrk(host, has_brackets ? "[]/, " : "[]/, :") ? NULL : port;
}

int
tcp_address_check(const char *text, struct json_path path, struct error_text *problem)
{
	char host[NI_MAXHOST];

	if (split(text, host))
		return 0;
	return problem_at(problem, path,
			  "expected a port, host:port or [IPv6 address]:port, not \"%s\"", text);
}

struct addrinfo *
tcp_address_lookup(const char *text, struct error_text *problem)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	char host[NI_MAXHOST] = "";
	const char *port = split(text, host);
	struct addrinfo *found;
	int status = getaddrinfo(host, port, &hints, &found);

	if (status == 0)
		return found;
	error_text_set(problem, "cannot look up %s: %s", host,
		       status == EAI_SYSTEM ? strerror(errno) : gai_strerror(status));
	return NULL;
}

void
tcp_address_format(const struct sockaddr *address, socklen_t bytes,
		   char text[WEFT_ADDRESS_TEXT_BYTES])
{
	char host[NI_MAXHOST] = "", port[sizeof("65535")] = "";

	getnameinfo(address, bytes, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(text, WEFT_ADDRESS_TEXT_BYTES,
		 address->sa_family == AF_INET6 ? "[%.47s]:%s" : "%.47s:%s", host, port);
}

bool
tcp_address_is_loopback(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
	return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT ==
	       IN_LOOPBACKNET;
}
