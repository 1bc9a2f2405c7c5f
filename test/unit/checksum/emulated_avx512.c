/*
 * The 512-bit kernel for CPUs that lack AVX-512. Only its multiplication is tied to a width; the
 * compiler splits the rest.
 */
#include "checksum/avx512.h"

#define TARGET "sse4.2,pclmul"
#define MULTIPLY(a, b, halves) \
	__extension__({ \
		union lanes product = { a }; \
		union lanes factor = { b }; \
		for (size_t i = 0; i < LANES; i++) \
			product.lane[i] = \
				_mm_clmulepi64_si128(product.lane[i], factor.lane[i], halves); \
		product.whole; \
	})

#include "checksum/fused.h"

static bool
prepare(void)
{
	if (!__builtin_cpu_supports("pclmul"))
		return false;
	compute_factors();
	return true;
}

const struct crc32c_kernel crc32c_emulated_avx512 = { prepare, fused_sum, fused_copy };
