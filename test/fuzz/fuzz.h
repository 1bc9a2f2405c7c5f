/* What the targets share: reading an input as a script, checks, and writing seeds. */
#ifndef TEST_FUZZ_FUZZ_H
#define TEST_FUZZ_FUZZ_H

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <sys/param.h>

#include <rte_common.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libFuzzer keeps the input of whatever aborts. */
#define require(condition) \
	((condition) ? (void)0 \
		     : (fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition), \
			abort()))

/* Past its end it reads as zeroes, so every input is a script. */
struct script {
	const uint8_t *next;
	size_t left;
};

static inline void
take_bytes(struct script *script, void *bytes, size_t length)
{
	size_t there = MIN(length, script->left);

	memcpy(bytes, script->next, there);
	memset((uint8_t *)bytes + there, 0, length - there);
	script->next += there;
	script->left -= there;
}

static inline unsigned
take8(struct script *script)
{
	if (!script->left)
		return 0;
	script->left--;
	return *script->next++;
}

static inline unsigned
take16(struct script *script)
{
	unsigned low = take8(script);

	return low | take8(script) << 8;
}

/* One byte covers many magnitudes: four bits of value, shifted by the other four. */
static inline uint64_t
scaled(unsigned byte)
{
	return (uint64_t)(byte & 0xf) << (byte >> 4);
}

/* A new file in the folder that scripts/fuzz names, or NULL if no seeds are wanted. */
static inline FILE *
seed_open(const char *name, unsigned variant)
{
	const char *folder = getenv("WEFT_FUZZ_SEEDS");
	char path[PATH_MAX];

	if (!folder)
		return NULL;
	snprintf(path, sizeof(path), "%s/%s-%u", folder, name, variant);

	FILE *file = fopen(path, "wb");

	require(file);
	return file;
}

#define seed_put(file, ...) \
	fwrite((const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }), 1, file)

#endif
