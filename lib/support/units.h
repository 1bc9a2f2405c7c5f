/* Numbers with units, as people write them. */
#ifndef SUPPORT_UNITS_H
#define SUPPORT_UNITS_H

#include <stdbool.h>
#include <stdint.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)

#define US_NS UINT64_C(1000)
#define MS_NS (1000 * US_NS)
#define SECOND_NS (1000 * MS_NS)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum quantity {
	QUANTITY_COUNT,
	QUANTITY_SIZE, /* in bytes */
	QUANTITY_DURATION, /* in nanoseconds, though a bare number is seconds */
	QUANTITY_RATE, /* in bits per second */
	QUANTITY_FRACTION,
};

/* A decimal number, then perhaps a unit. False for anything else. */
bool quantity_parse(enum quantity quantity, const char *text, long double *value);

struct quantity_text {
	char text[32];
};

/* In the largest unit that keeps it whole. */
struct quantity_text quantity_format(enum quantity quantity, uint64_t value);

#endif
