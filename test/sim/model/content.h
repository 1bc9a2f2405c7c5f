/* The bytes of a message follow from its key, so the model need not store them. */
#ifndef SIM_CONTENT_H
#define SIM_CONTENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void content_fill(uint64_t key, size_t offset, void *bytes, size_t length);
bool content_matches(uint64_t key, size_t offset, const void *bytes, size_t length);

#endif
