/*
 * 256-bit vectors. On Zen 3 they and the crc32 instruction each manage 8 bytes a cycle, on
 * different ports, so each gets half of a round.
 */
#define VECTOR_BYTES 32
#define ROUND_STREAM_WORDS 4
/* DPDK's flags tune for a CPU so old that unaligned vectors would be loaded in halves. */
#define TARGET "avx2,pclmul,vpclmulqdq,tune=znver2"
#define MULTIPLY _mm256_clmulepi64_epi128

#include "checksum/fused.h"

static bool
prepare(void)
{
	__builtin_cpu_init();
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("vpclmulqdq"))
		return false;
	compute_factors();
	return true;
}

const struct crc32c_kernel crc32c_avx2 = { prepare, fused_sum, fused_copy };
