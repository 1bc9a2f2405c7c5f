/*
 * What kv-server and kv-client agree on.
 *
 * Shard N listens on the server's first port plus N, and every shard's tag is the number of shards.
 * A request is an operation, the key, a zero byte and, to set it, the value. Its reply is a result
 * and, for a key that was found, the value.
 */
#ifndef KV_H
#define KV_H

#include <err.h>
#include <stdint.h>
#include <stdlib.h>

#define KV_SHARDS_MAX 64
#define KV_MESSAGE_MAX 65536

/* The most requests whose replies a client may leave unread, on each shard. */
#define KV_WINDOW 32

enum kv_operation {
	KV_GET = 'g',
	KV_SET = 's',
	KV_DELETE = 'd',
};

enum kv_result {
	KV_DONE = '+',
	KV_MISSING = '?',
	KV_FULL = '!',
};

/* FNV-1a. */
static inline unsigned
kv_shard_of(const char *key, unsigned shard_count)
{
	uint32_t hash = 2166136261u;

	for (; *key; key++)
		hash = (hash ^ (unsigned char)*key) * 16777619u;
	return hash % shard_count;
}

static inline unsigned
kv_parse_number(const char *text, const char *what, unsigned highest)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (*end || number < 1 || number > (long)highest)
		errx(2, "expected %s from 1 to %u, not '%s'", what, highest, text);
	return number;
}

#endif
