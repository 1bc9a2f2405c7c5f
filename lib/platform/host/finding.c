#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "platform/host/checks.h"

#define APPEND(text) \
	va_list arguments; \
	va_start(arguments, format); \
	append(text, sizeof(text), format, arguments); \
	va_end(arguments)

/* An interface's name may hold any bytes, and these texts go to terminals and into JSON. */
static void
make_printable(char *text)
{
	for (; *text; text++)
		if (*text < ' ' || *text > '~')
			*text = '?';
}

static __attribute__((format(printf, 3, 0))) void
append(char *text, size_t capacity, const char *format, va_list arguments)
{
	size_t used = strlen(text);

	vsnprintf(text + used, capacity - used, format, arguments);
	make_printable(text + used);
}

void
finding_begin(struct host_finding *finding, const char *check, const char *subject)
{
	*finding = (struct host_finding){ .check = check };
	snprintf(finding->subject, sizeof(finding->subject), "%s", subject);
	make_printable(finding->subject);
}

void
finding_say(struct host_finding *finding, const char *format, ...)
{
	APPEND(finding->text);
}

void
finding_warn(struct host_finding *finding, const char *format, ...)
{
	size_t used = strlen(finding->caution);

	if (used)
		snprintf(finding->caution + used, sizeof(finding->caution) - used, "; ");
	APPEND(finding->caution);
}

void
finding_fix(struct host_finding *finding, const char *format, ...)
{
	APPEND(finding->fix);
}

bool
finding_lack(struct host_finding *finding, const char *format, ...)
{
	APPEND(finding->text);
	finding->verdict = HOST_ADVICE;
	return false;
}

bool
host_finding_format(const struct host_finding *finding, char *line, size_t capacity)
{
	char whole[sizeof(*finding) + sizeof(". Caution: . Fix: ``")];
	size_t length =
		snprintf(whole, sizeof(whole), "%s%s%s%s%s%s", finding->text,
			 *finding->caution ? ". Caution: " : "", finding->caution,
			 *finding->fix ? ". Fix: `" : "", finding->fix, *finding->fix ? "`" : "");

	if (length >= capacity)
		return false;
	memcpy(line, whole, length + 1);
	return true;
}
