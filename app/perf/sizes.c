#include "sizes.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include <weft.h>

#include "payload.h"
#include "pipeline/quantity.h"
#include "text_file.h"

#define SEPARATORS " \t,;"
#define WEIGHT_MAX 1e18

/*
 * The inverse, modulo PAYLOAD_POSITIONS, of that over the golden ratio. Messages in a row are then
 * so far apart in the list of sizes that even a short run of them is near the mix.
 */
#define SCATTER_STEP 843u

static bool
parse_size(const char *text, uint32_t *size_bytes, struct complaint *complaint)
{
	long double precise = 0;
	bool parsed = quantity_parse(QUANTITY_SIZE, text, &precise);
	/* Rounding to a double makes 1.1kB exactly 1100. */
	double value = (double)precise;

	if (!parsed || value < 0 || value > WEFT_MESSAGE_LIMIT_MAX || value != floor(value))
		return complain(
			complaint,
			"expected whole bytes from 0 to 1GiB, such as 64, 64KiB or 1MiB, not '%s'",
			text);
	*size_bytes = (uint32_t)value;
	return true;
}

/* Sweeps */

static bool
add_range(struct sweep *sweep, char *text, struct complaint *complaint)
{
	const char *first = strsep(&text, ":");
	uint32_t size_bytes = 0;
	uint32_t last_bytes = 0;

	if (!parse_size(first, &size_bytes, complaint) ||
	    !parse_size(text ? text : first, &last_bytes, complaint))
		return false;
	if (last_bytes < size_bytes)
		return complain(complaint, "expected the smaller size first, not '%s:%s'", first,
				text);
	while (sweep->count < SWEEP_MAX) {
		sweep->sizes_bytes[sweep->count++] = size_bytes;
		if (size_bytes == last_bytes)
			return true;
		size_bytes = MIN(MAX(2 * size_bytes, 1), last_bytes);
	}
	return complain(complaint, "expected at most %u sizes", SWEEP_MAX);
}

bool
sweep_parse(struct sweep *sweep, const char *text, struct complaint *complaint)
{
	char *copy = strdup(text);
	bool sound = copy || complain(complaint, "out of memory");

	sweep->count = 0;
	for (char *rest = copy; sound && rest;)
		sound = add_range(sweep, strsep(&rest, ","), complaint);
	free(copy);
	return sound;
}

/* Mixes */

struct weighing {
	struct mix *mix;
	double weights[MIX_MAX];
};

/* The size may have a blank before its unit. */
static char *
cut_off_weight(char *line)
{
	char *end = line + strcspn(line, SEPARATORS);
	char *next = end + strspn(end, " ");

	if (next > end && isalpha((unsigned char)*next))
		end = next + strcspn(next, SEPARATORS);
	next = end + strspn(end, SEPARATORS);
	*end = '\0';
	return next;
}

static bool
read_entry(void *context, char *line, struct complaint *complaint)
{
	struct weighing *weighing = context;
	struct mix *mix = weighing->mix;
	long double weight = 1;
	uint32_t size_bytes = 0;

	/* A spreadsheet's heading */
	if (mix->count == 0 && strncasecmp(line, "size", strlen("size")) == 0)
		return true;

	const char *weight_text = cut_off_weight(line);

	if (!parse_size(line, &size_bytes, complaint))
		return false;
	if (*weight_text && (!quantity_parse(QUANTITY_FRACTION, weight_text, &weight) ||
			     weight < 0 || weight > WEIGHT_MAX))
		return complain(complaint, "expected a weight such as 7, 0.25 or 25%%, not '%s'",
				weight_text);
	if ((double)weight == 0)
		return true;
	if (mix->count == MIX_MAX)
		return complain(complaint, "expected at most %u sizes", MIX_MAX);
	mix->entries[mix->count].size_bytes = size_bytes;
	weighing->weights[mix->count++] = (double)weight;
	return true;
}

/* Every size gets one position, however rare it is, and the rest go by weight. */
static void
share_out(struct mix *mix, const double *weights)
{
	uint32_t positions = PAYLOAD_POSITIONS - mix->count;
	uint32_t given = 0;
	double total = 0;
	double so_far = 0;

	for (unsigned i = 0; i < mix->count; i++)
		total += weights[i];
	for (unsigned i = 0; i < mix->count; i++) {
		so_far += weights[i];

		uint32_t owed = (uint32_t)lround(so_far / total * positions);

		mix->entries[i].share = 1 + owed - given;
		given = owed;
	}
}

bool
mix_read(struct mix *mix, const char *path, struct complaint *complaint)
{
	struct weighing weighing = { .mix = mix };

	mix->count = 0;
	if (!text_file_read(path, read_entry, &weighing, complaint))
		return false;
	if (mix->count == 0)
		return complain(complaint, "%s: expected a size with a weight above 0", path);
	share_out(mix, weighing.weights);
	return true;
}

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
