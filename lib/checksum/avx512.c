#include "checksum/avx512.h"

#define TARGET "avx512f,avx512vl,pclmul,vpclmulqdq,tune=icelake-server"
#define MULTIPLY _mm512_clmulepi64_epi128

#include "checksum/fused.h"

static bool
prepare(void)
{
	__builtin_cpu_init();
	if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vl") ||
	    !__builtin_cpu_supports("vpclmulqdq"))
		return false;
	compute_factors();
	return true;
}

const struct crc32c_kernel crc32c_avx512 = { prepare, fused_sum, fused_copy };
