#include "transport/path/rtt.h"

void
rtt_init(struct rtt *rtt, uint64_t guess_ns)
{
	uint32_t rtt_ns = saturate32(guess_ns);

	*rtt = (struct rtt){
		.latest_ns = rtt_ns,
		.smoothed_ns = rtt_ns,
		.deviation_ns = rtt_ns / 4,
		.min_ns = UINT32_MAX,
	};
}

void
rtt_on_sample(struct rtt *rtt, uint64_t rtt_ns)
{
	uint64_t sample_ns = MIN(rtt_ns, UINT32_MAX - 1);
	uint64_t smoothed_ns = rtt->smoothed_ns;

	if (unlikely(rtt->min_ns == UINT32_MAX)) {
		rtt->smoothed_ns = sample_ns;
		rtt->deviation_ns = sample_ns / 4;
	} else {
		uint64_t error_ns = MAX(sample_ns, smoothed_ns) - MIN(sample_ns, smoothed_ns);

		rtt->deviation_ns = (3 * (uint64_t)rtt->deviation_ns + error_ns) / 4;
		rtt->smoothed_ns = (7 * smoothed_ns + sample_ns) / 8;
	}
	rtt->latest_ns = sample_ns;
	rtt->min_ns = MIN(rtt->min_ns, sample_ns);
}
