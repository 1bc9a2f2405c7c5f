#include "format.h"

#include <stdio.h>
#include <string.h>

struct unit {
	double size;
	const char *name;
};

/* The units rise, and end with a size of 0. */
static struct words
scaled(double value, const struct unit *unit)
{
	struct words words;

	while (unit[1].size && value >= unit[1].size)
		unit++;
	value /= unit->size;
	snprintf(words.text, sizeof(words.text), "%.*f%s", unit->size > 1 && value < 99.95, value,
		 unit->name);
	return words;
}

struct words
format_duration(uint64_t nanoseconds)
{
	static const struct unit units[] = { { 1, "ns" },  { 1e3, "us" },   { 1e6, "ms" },
					     { 1e9, "s" }, { 60e9, "min" }, { 3600e9, "h" },
					     { 0 } };

	return scaled((double)nanoseconds, units);
}

struct words
format_size(uint64_t bytes)
{
	static const struct unit units[] = { { 1, "B" },	{ 0x1p10, "KiB" },
					     { 0x1p20, "MiB" }, { 0x1p30, "GiB" },
					     { 0x1p40, "TiB" }, { 0 } };

	return scaled((double)bytes, units);
}

struct words
format_rate(double per_second)
{
	static const struct unit units[] = {
		{ 1, "" }, { 1e3, "k" }, { 1e6, "M" }, { 1e9, "G" }, { 0 }
	};

	return scaled(per_second, units);
}

struct words
format_share(uint64_t part, uint64_t whole)
{
	struct words words = { "-" };

	if (whole)
		snprintf(words.text, sizeof(words.text), "%.0f%%",
			 100.0 * (double)(part < whole ? part : whole) / (double)whole);
	return words;
}

static struct words
format_bit_rate(uint64_t bits_per_second)
{
	static const struct unit units[] = {
		{ 1, "b/s" }, { 1e3, "kb/s" }, { 1e6, "Mb/s" }, { 1e9, "Gb/s" }, { 0 }
	};

	return scaled((double)bits_per_second, units);
}

struct words
format_counter(const char *name, uint64_t value)
{
	static const char *const states[] = { "idle", "starting", "steady", "competing",
					      "unlimited" };
	const char *last = strrchr(name, '_');
	const char *unit = last ? last + 1 : name;
	struct words words;

	if (strstr(name, "round_trip_ns") && value == 0)
		return format_name("none");
	if (strcmp(unit, "ns") == 0)
		return format_duration(value);
	if (strcmp(unit, "bytes") == 0)
		return format_size(value);
	if (strstr(name, "_bits_per_second"))
		return format_bit_rate(value);
	if (strstr(name, "_congestion_state") && value < sizeof(states) / sizeof(*states))
		return format_name(states[value]);
	snprintf(words.text, sizeof(words.text), "%ju", (uintmax_t)value);
	return words;
}

struct words
format_name(const char *name)
{
	struct words words;

	snprintf(words.text, sizeof(words.text), "%s", name);
	for (unsigned char *at = (unsigned char *)words.text; *at; at++) {
		if (*at < ' ' || *at == 0x7f)
			*at = '?';
		else if (at[0] == 0xc2 && at[1] && at[1] < 0xa0) /* U+0080 to U+009F */
			at[0] = at[1] = '?';
	}
	return words;
}
