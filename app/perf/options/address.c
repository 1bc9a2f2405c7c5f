#include "app/perf/options/address.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool
is_number(const char *text)
{
	return *text && text[strspn(text, "0123456789")] == '\0';
}

bool
address_parse(struct address *address, const char *text, struct error_text *error)
{
	const char *host = text + (*text == '[');
	size_t length = strcspn(host, host > text ? "]" : ":");
	const char *rest = host + length;
	const char *port = NULL;
	bool ok = *text != '\0';

	if (host > text) {
		ok = *rest == ']' && (rest[1] == ':' || rest[1] == '\0');
		port = ok && rest[1] ? rest + 2 : NULL;
	} else if (is_number(text)) {
		port = text;
		length = 0;
	} else if (*rest && strchr(rest + 1, ':')) {
		length = strlen(host); /* IPv6 without brackets can have no port */
	} else if (*rest) {
		port = rest + 1;
	}
	if (!ok || length >= sizeof(address->host))
		return reject(error, "expected HOST, HOST:PORT or [IPV6]:PORT, not '%s'", text);
	if (port && (!is_number(port) || strtoul(port, NULL, 10) > UINT16_MAX))
		return reject(error, "expected a port up to 65535, not '%s'", port);
	if (port)
		address->port = strtoul(port, NULL, 10);
	if (length > 0)
		snprintf(address->host, sizeof(address->host), "%.*s", (int)length, host);
	return true;
}

struct address_text
address_format(const char *host, unsigned port)
{
	struct address_text result;

	snprintf(result.text, sizeof(result.text), strchr(host, ':') ? "[%s]:%u" : "%s:%u", host,
		 port);
	return result;
}
