#include "request.h"

#include <stdlib.h>
#include <string.h>

#define VERSION "weft-rsh 1"
#define OFFER VERSION " listens "

/* Start-up files that print more than this are taken to go on for ever. */
#define NOISE_LINES_MAX 100000

void
request_write(const struct request *request, FILE *out)
{
	fprintf(out, "%s%c%s%c%s%c%s%c%s%c", VERSION, 0, request->key, 0, request->ports, 0,
		request->timeout, 0, request->command, 0);
	fflush(out);
}

static bool
read_text(char **text, FILE *in)
{
	size_t capacity = 0;
	ssize_t length = getdelim(text, &capacity, '\0', in);

	return length > 0 && (*text)[length - 1] == '\0';
}

int
request_read(struct request *request, FILE *in, struct error_text *problem)
{
	char *version = NULL;
	bool has_come = read_text(&version, in);
	bool is_known = has_come && strcmp(version, VERSION) == 0;

	free(version);
	*request = (struct request){ 0 };
	if (!has_come)
		return error_text_set(problem,
				      "the far end got no request; ssh must pass its input "
				      "on, so it cannot have -n or StdinNull");
	if (!is_known)
		return error_text_set(problem, "the far end expected a request of \"" VERSION
					       "\"; install the same release at both ends");
	if (!read_text(&request->key, in) || !read_text(&request->ports, in) ||
	    !read_text(&request->timeout, in) || !read_text(&request->command, in))
		return error_text_set(problem, "the far end got only a part of the request");
	return 0;
}

void
request_free(struct request *request)
{
	if (request->key)
		explicit_bzero(request->key, strlen(request->key));
	free(request->key);
	free(request->ports);
	free(request->timeout);
	free(request->command);
}

void
offer_write(const struct offer *offer, FILE *out)
{
	fprintf(out, "\n" OFFER "%u %s\n", offer->port, offer->address);
	fflush(out);
}

bool
offer_read(struct offer *offer, FILE *in)
{
	char line[256];

	for (int i = 0; i < NOISE_LINES_MAX && fgets(line, sizeof(line), in); i++) {
		char *address;

		if (strncmp(line, OFFER, strlen(OFFER)) != 0)
			continue;
		offer->port = (uint16_t)strtoul(line + strlen(OFFER), &address, 10);
		address += strspn(address, " ");
		snprintf(offer->address, sizeof(offer->address), "%.*s",
			 (int)strcspn(address, "\r\n"), address);
		return true;
	}
	return false;
}

int
ports_parse(const char *text, uint16_t *first, uint16_t *last, struct error_text *problem)
{
	char *end;
	unsigned long low = strtoul(text, &end, 10);
	unsigned long high = *end == '-' || *end == ':' ? strtoul(end + 1, &end, 10) : low;

	if (*end || low == 0 || low > high || high > UINT16_MAX)
		return error_text_set(problem,
				      "expected a UDP port or a range such as " PORTS_DEFAULT
				      ", not \"%s\"",
				      text);
	*first = (uint16_t)low;
	*last = (uint16_t)high;
	return 0;
}
