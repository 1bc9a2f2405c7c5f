/*
 * CRC32C (Castagnoli). `crc` is the running register: start with CRC32C_INITIAL, pass each result
 * to the next call, and invert the last one. Any thread, any alignment, any length.
 */
#ifndef CHECKSUM_CRC32C_H
#define CHECKSUM_CRC32C_H

#include <stddef.h>
#include <stdint.h>

#define CRC32C_INITIAL UINT32_MAX

uint32_t crc32c(uint32_t crc, const void *data, size_t length);

/* Copies and sums in one pass. It touches no byte outside the two spans, which must not overlap. */
uint32_t crc32c_copy(uint32_t crc, void *destination, const void *source, size_t length);

#endif
