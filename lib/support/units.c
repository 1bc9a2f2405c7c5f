#include "support/units.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct unit {
	const char *name;
	long double scale;
};

/* quantity_format() takes the first that fits. "K" and "M" are left out as they are ambiguous. */
static const struct unit *const units[] = {
	[QUANTITY_COUNT] = (const struct unit[]){ { "", 1 }, { 0 } },
	[QUANTITY_SIZE] = (const struct unit[]){ { "TiB", GIB *KIB },
						 { "GiB", GIB },
						 { "MiB", MIB },
						 { "KiB", KIB },
						 { "B", 1 },
						 { "", 1 },
						 { "kB", 1e3L },
						 { "KB", 1e3L },
						 { "MB", 1e6L },
						 { "GB", 1e9L },
						 { "TB", 1e12L },
						 { 0 } },
	[QUANTITY_DURATION] = (const struct unit[]){ { "h", 3600e9L },
						     { "min", 60e9L },
						     { "s", 1e9L },
						     { "ms", 1e6L },
						     { "us", 1e3L },
						     { "ns", 1 },
						     { "µs", 1e3L },
						     { "", 1e9L },
						     { 0 } },
	[QUANTITY_RATE] = (const struct unit[]){ { "Tbit", 1e12L },    { "Gbit", 1e9L },
						 { "Mbit", 1e6L },     { "kbit", 1e3L },
						 { "bit", 1 },	       { "", 1 },
						 { "Tbit/s", 1e12L },  { "Gbit/s", 1e9L },
						 { "Mbit/s", 1e6L },   { "kbit/s", 1e3L },
						 { "bit/s", 1 },       { "Gbps", 1e9L },
						 { "Mbps", 1e6L },     { "kbps", 1e3L },
						 { "GB/s", 8e9L },     { "MB/s", 8e6L },
						 { "kB/s", 8e3L },     { "B/s", 8 },
						 { "GiB/s", 8 * GIB }, { "MiB/s", 8 * MIB },
						 { "KiB/s", 8 * KIB }, { 0 } },
	[QUANTITY_FRACTION] = (const struct unit[]){ { "", 1 }, { "%", 0.01L }, { 0 } },
};

bool
quantity_parse(enum quantity quantity, const char *text, long double *value)
{
	/* The host program's locale may have a decimal comma. */
	locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
	char *end;

	if (!plain)
		return false;

	long double number = strtold_l(text, &end, plain);

	freelocale(plain);
	/* strtold() also takes hexadecimal, "inf" and "nan". */
	if (end == text || end > text + strspn(text, " +-.0123456789eE"))
		return false;
	end += strspn(end, " ");

	size_t length = strlen(end);

	while (length && end[length - 1] == ' ')
		length--;
	for (const struct unit *unit = units[quantity]; unit->name; unit++)
		if (strlen(unit->name) == length && memcmp(unit->name, end, length) == 0) {
			*value = number * unit->scale;
			return true;
		}
	return false;
}

struct quantity_text
quantity_format(enum quantity quantity, uint64_t value)
{
	struct quantity_text result = { "0" };
	const struct unit *unit = units[quantity];

	if (value == 0)
		return result;
	while (value % (uint64_t)unit->scale)
		unit++;
	snprintf(result.text, sizeof(result.text), "%" PRIu64 "%s", value / (uint64_t)unit->scale,
		 unit->name);
	return result;
}
