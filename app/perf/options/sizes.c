#include "app/perf/options/sizes.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <weft.h>

#include "app/perf/carriers/payload.h"
#include "support/units.h"

#define DIGITS "0123456789"

/*
 * The inverse, modulo PAYLOAD_POSITIONS, of PAYLOAD_POSITIONS over the golden ratio. Messages in a
 * row are then so far apart in the list of sizes that even a short run of them is near the mix.
 */
#define SCATTER_STEP 843u

bool
looks_grouped(const char *text, char mark)
{
	size_t digits = strspn(text, DIGITS);

	return digits >= 1 && digits <= 3 && *text != '0' && text[digits] == mark &&
	       strspn(text + digits + 1, DIGITS) == 3;
}

bool
size_parse(const char *text, uint32_t *size_bytes, struct error_text *error)
{
	long double precise = 0;
	bool parsed = quantity_parse(QUANTITY_SIZE, text, &precise);
	/* Rounding to a double makes 1.1kB exactly 1100. */
	double value = (double)precise;
	int digits = (int)strspn(text, DIGITS ".");
	int prefix = toupper((unsigned char)text[digits]);

	if (looks_grouped(text, ',') || (looks_grouped(text, '.') && !prefix))
		return reject(error, "expected a size with no thousands separator, not '%s'", text);
	if (digits > 0 && prefix && strchr("KMG", prefix) && !text[digits + 1])
		return reject(error,
			      "'%s' could count in 1024s or 1000s: write %.*s%ciB or %.*s%cB", text,
			      digits, text, prefix, digits, text, prefix == 'K' ? 'k' : prefix);
	if (!parsed || value < 0 || value > WEFT_MESSAGE_LIMIT_MAX || value != floor(value))
		return reject(
			error,
			"expected whole bytes from 0 to 1GiB, such as 64, 64KiB or 1MiB, not '%s'",
			text);
	*size_bytes = (uint32_t)value;
	return true;
}

/* Sweeps */

static bool
add_range(struct sweep *sweep, char *text, struct error_text *error)
{
	const char *first = strsep(&text, ":");
	uint32_t size_bytes = 0;
	uint32_t last_bytes = 0;

	if (!size_parse(first, &size_bytes, error) ||
	    !size_parse(text ? text : first, &last_bytes, error))
		return false;
	if (last_bytes < size_bytes)
		return reject(error, "expected the smaller size first, not '%s:%s'", first, text);
	while (sweep->count < SWEEP_MAX) {
		sweep->sizes_bytes[sweep->count++] = size_bytes;
		if (size_bytes == last_bytes)
			return true;
		size_bytes = MIN(MAX(2 * size_bytes, 1), last_bytes);
	}
	return reject(error, "expected at most %u sizes", SWEEP_MAX);
}

/* Three commas between thousands would make too large a size, so that many are a list's. */
static bool
commas_may_group_digits(const char *text)
{
	unsigned commas = 0;
	unsigned grouping = 0;

	for (const char *at = text; *at; at += strcspn(at, ",:"), at += *at != '\0') {
		const char *end = at + strcspn(at, ",:");

		if (*end != ',')
			continue;
		if (end[1] == '0' && isdigit((unsigned char)end[2]))
			return true;
		commas++;
		grouping += looks_grouped(at, ',');
	}
	return commas > 0 && commas < 3 && grouping == commas;
}

bool
sweep_parse(struct sweep *sweep, const char *text, struct error_text *error)
{
	if (commas_may_group_digits(text))
		return reject(error,
			      "'%s' could be one size or a list: write one size with no thousands "
			      "separator, as in 1500, and a list with units, as in 64B,512B",
			      text);

	char *copy = strdup(text);
	bool ok = copy || reject(error, "out of memory");

	sweep->count = 0;
	for (char *rest = copy; ok && rest;)
		ok = add_range(sweep, strsep(&rest, ","), error);
	free(copy);
	return ok;
}

/* Mixes */

double
mix_mean_bytes(const struct mix *mix)
{
	uint64_t sum_bytes = 0;

	for (unsigned i = 0; i < mix->count; i++)
		sum_bytes += (uint64_t)mix->entries[i].size_bytes * mix->entries[i].share;
	return (double)sum_bytes / PAYLOAD_POSITIONS;
}

uint32_t
mix_largest_bytes(const struct mix *mix)
{
	uint32_t largest_bytes = 0;

	for (unsigned i = 0; i < mix->count; i++)
		largest_bytes = MAX(largest_bytes, mix->entries[i].size_bytes);
	return largest_bytes;
}

uint32_t *
mix_sizes(const struct mix *mix)
{
	uint32_t *sizes_bytes = malloc(PAYLOAD_POSITIONS * sizeof(*sizes_bytes));
	uint32_t position = 0;

	for (unsigned i = 0; sizes_bytes && i < mix->count; i++) {
		for (uint32_t n = 0; n < mix->entries[i].share; n++) {
			sizes_bytes[position] = mix->entries[i].size_bytes;
			position = (position + SCATTER_STEP) % PAYLOAD_POSITIONS;
		}
	}
	return sizes_bytes;
}
