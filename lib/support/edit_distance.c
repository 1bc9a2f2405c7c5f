#include "support/edit_distance.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define COMPARED_BYTES 64

size_t
edit_distance(const char *from, const char *to)
{
	size_t to_length = strnlen(to, COMPARED_BYTES);
	size_t row[COMPARED_BYTES + 1] = { 0 };

	for (size_t j = 0; j <= to_length; j++)
		row[j] = j;
	for (size_t i = 0; from[i] && i < COMPARED_BYTES; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < to_length; j++) {
			size_t replaced = diagonal + (strncasecmp(&from[i], &to[j], 1) != 0);

			diagonal = row[j + 1];

			size_t added_or_dropped = MIN(diagonal, row[j]) + 1;

			row[j + 1] = MIN(replaced, added_or_dropped);
		}
	}
	return row[to_length];
}
