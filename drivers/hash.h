/* Quick hashes that spread addresses out. They are no defence against chosen collisions. */
#ifndef DRIVERS_HASH_H
#define DRIVERS_HASH_H

#include <stdint.h>
#include <string.h>

/* SplitMix64's finaliser. */
static inline uint64_t
hash_mix(uint64_t bits)
{
	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

static inline uint64_t
hash_ip(const uint8_t ip[16], uint64_t salt)
{
	uint64_t halves[2];

	memcpy(halves, ip, sizeof(halves));
	return hash_mix(hash_mix(halves[0] ^ salt) ^ halves[1]);
}

#endif
