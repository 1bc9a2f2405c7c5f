/* Little-endian integers at any alignment. */
#ifndef SUPPORT_BYTES_H
#define SUPPORT_BYTES_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define BYTES_ACCESSORS(bits) \
	static inline uint##bits##_t load##bits(const uint8_t *at) \
	{ \
		uint##bits##_t value; \
		memcpy(&value, at, sizeof(value)); \
		return le##bits##toh(value); \
	} \
	static inline void store##bits(uint8_t *at, uint##bits##_t value) \
	{ \
		value = htole##bits(value); \
		memcpy(at, &value, sizeof(value)); \
	}

BYTES_ACCESSORS(16)
BYTES_ACCESSORS(32)
BYTES_ACCESSORS(64)

#endif
