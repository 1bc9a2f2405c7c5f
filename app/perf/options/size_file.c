/* A mix of sizes, as a person types it or a spreadsheet exports it. */
#include "app/perf/options/sizes.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "app/perf/carriers/payload.h"
#include "app/perf/options/text_file.h"
#include "support/units.h"

#define SEPARATORS " \t,;"
#define WEIGHT_MAX 1e18
#define EXCERPT_BYTES 40
#define HOW_TO_WRITE "write sizes with no thousands separator, and a blank before a weight"

struct weighing {
	struct mix *mix;
	double weights[MIX_MAX];
	bool begun;
	unsigned columns; /* 0 until a line has a size */
	bool commas_separate; /* some line shows that commas separate the columns */
	char doubtful[EXCERPT_BYTES]; /* the first line that is ambiguous otherwise */
};

struct row {
	char *size;
	char *weight; /* empty if there is none */
	bool comma_separated;
	bool decimal_comma; /* the weight may have a decimal comma */
};

/* Returns the cell's text, which is the cell itself unless quotes enclose it. */
static char *
unquote(char *cell)
{
	size_t length = strlen(cell);

	if (length < 2 || cell[0] != '"' || cell[length - 1] != '"')
		return cell;
	cell[length - 1] = '\0';
	return cell + 1;
}

/* The size may have a blank before its unit. */
static char *
end_of_size(char *line)
{
	char *quote = *line == '"' ? strchr(line + 1, '"') : NULL;
	char *from = quote ? quote : line;
	char *end = from + strcspn(from, SEPARATORS);
	char *next = end + strspn(end, " ");

	return next > end && isalpha((unsigned char)*next) ? next + strcspn(next, SEPARATORS) : end;
}

static struct row
split(char *line)
{
	char *end = end_of_size(line);
	char *weight = end + strspn(end, SEPARATORS);
	bool comma = *weight && memchr(end, ',', weight - end);
	bool quoted = *weight == '"';

	*end = '\0';
	return (struct row){ unquote(line), unquote(weight), comma, quoted || !comma };
}

static bool
mentions(const char *text, const char *const *words)
{
	while (*words && !strcasestr(text, *words))
		words++;
	return *words != NULL;
}

/* A heading is skipped, so it must not say that the columns mean something else. */
static bool
read_heading(struct weighing *weighing, char *line, struct error_text *error)
{
	static const char *const sizes[] = { "size", "byte", "len", NULL };
	static const char *const weights[] = {
		"weight", "count", "share", "freq", "percent", NULL
	};
	static const char *const units[] = { "KiB", "MiB", "GiB", "kB", "MB", "GB", NULL };

	weighing->commas_separate = strchr(line, ',') != NULL;
	line[strcspn(line, "\t,;")] = '\0';
	if (mentions(line, units))
		return reject(error, "expected the unit after each size, not in the heading");
	line[strcspn(line, " ")] = '\0';
	if (mentions(line, weights) && !mentions(line, sizes))
		return reject(error, "expected the sizes in the first column, not '%s'", line);
	return true;
}

static bool
parse_weight(const struct row *row, double *weight, struct error_text *error)
{
	char *text = row->weight;
	char *comma = row->decimal_comma ? strchr(text, ',') : NULL;
	long double value = 1;

	if (looks_grouped(text, ','))
		return reject(error,
			      "expected a weight with a decimal point and no thousands "
			      "separator, not '%s'",
			      text);
	if (comma)
		*comma = '.';

	bool parsed = !*text || quantity_parse(QUANTITY_FRACTION, text, &value);

	if (comma)
		*comma = ',';
	if (!parsed || value < 0 || value > WEIGHT_MAX)
		return reject(error, "expected a weight such as 7, 0.25 or 25%%, not '%s'", text);
	*weight = (double)value;
	return true;
}

static bool
read_entry(struct weighing *weighing, char *line, struct error_text *error)
{
	struct mix *mix = weighing->mix;
	bool grouped = looks_grouped(line, ',');
	char excerpt[EXCERPT_BYTES];

	snprintf(excerpt, sizeof(excerpt), "%s", line);

	struct row row = split(line);
	unsigned columns = *row.weight ? 2 : 1;
	uint32_t size_bytes = 0;
	double weight = 0;

	if ((row.weight[0] == '0' && isdigit((unsigned char)row.weight[1])) ||
	    (grouped && strpbrk(row.weight, SEPARATORS)))
		return reject(error, "'%s' is ambiguous: " HOW_TO_WRITE, excerpt);
	if (!size_parse(row.size, &size_bytes, error) || !parse_weight(&row, &weight, error))
		return false;
	if (weighing->columns && columns != weighing->columns)
		return reject(error, "expected a weight on every line or on none: " HOW_TO_WRITE);
	weighing->columns = columns;
	weighing->commas_separate |= row.comma_separated && !grouped;
	if (grouped && !*weighing->doubtful)
		memcpy(weighing->doubtful, excerpt, sizeof(excerpt));
	if (weight == 0)
		return true;
	if (mix->count == MIX_MAX)
		return reject(error, "expected at most %u sizes", MIX_MAX);
	mix->entries[mix->count].size_bytes = size_bytes;
	weighing->weights[mix->count++] = weight;
	return true;
}

static bool
read_line(void *context, char *line, struct error_text *error)
{
	struct weighing *weighing = context;

	/* A spreadsheet's empty row */
	if (!line[strspn(line, SEPARATORS "\"")])
		return true;

	bool heading = !weighing->begun && !strpbrk(line, "0123456789");

	weighing->begun = true;
	return (heading ? read_heading : read_entry)(weighing, line, error);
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
mix_read(struct mix *mix, const char *path, struct error_text *error)
{
	struct weighing weighing = { .mix = mix };

	mix->count = 0;
	if (!text_file_read(path, read_line, &weighing, error))
		return false;
	if (*weighing.doubtful && !weighing.commas_separate)
		return reject(error,
			      "%s: '%s' is ambiguous: " HOW_TO_WRITE
			      ", or add the heading size,weight",
			      path, weighing.doubtful);
	if (mix->count == 0)
		return reject(error, "%s: expected a size with a weight above 0", path);
	share_out(mix, weighing.weights);
	return true;
}
