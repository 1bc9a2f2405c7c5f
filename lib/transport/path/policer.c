#include "transport/path/policer.h"

#define POLICER_TICK_NS 256

/* An epoch is long enough for a loss rate to mean something. */
#define EPOCH_PACKETS 256
#define EPOCH_LOST_PACKETS 24
#define EPOCH_ROUNDS 4
#define CLEAN_EPOCH_ROUNDS 32

/* Loss beyond the noise that starts an experiment, and that calls for a cut during one. */
#define SUSPECT_LOSS 0.06
#define EXCESS_LOSS 0.02

#define CUT_FACTOR 0.92
#define CUTS_TO_ACQUIT 6
#define SLOWEST_BYTE_NS 8000 /* 1 Mb/s */

/* The rate creeps up, ever faster, until it loses again or the policer is plainly gone. */
#define CREEP 0.01
#define CLEAN_EPOCHS_TO_LIFT 64

void
policer_restart(struct policer_watch *watch, uint64_t now_ns)
{
	watch->epoch_start = now_ns / POLICER_TICK_NS;
	watch->acked_bytes = 0;
	watch->lost_bytes = 0;
	watch->rounds = 0;
}

static void
judge(struct policer_watch *watch, double loss, double delivered_byte_ns)
{
	double excess = loss - 1.5 * watch->noise / 256;

	if (excess > (watch->byte_ns ? EXCESS_LOSS : SUSPECT_LOSS)) {
		watch->streak = (int8_t)(MIN(watch->streak, 0) - 1);
		/* One bad epoch may be a burst, or reordering that is not yet allowed for. */
		if (watch->byte_ns || watch->streak < -1)
			watch->byte_ns =
				(float)MIN(MAX(watch->byte_ns, delivered_byte_ns) / CUT_FACTOR,
					   SLOWEST_BYTE_NS);
		if (watch->streak < -CUTS_TO_ACQUIT)
			*watch = (struct policer_watch){ .noise = (uint8_t)(255 * loss) };
	} else if (!watch->byte_ns) {
		watch->streak = 0;
		watch->noise -= loss < watch->noise / 512.0;
	} else if (watch->streak == CLEAN_EPOCHS_TO_LIFT) {
		watch->byte_ns = 0;
		watch->streak = 0;
	} else {
		watch->streak = (int8_t)(MAX(watch->streak, 0) + 1);
		watch->byte_ns /= (float)(1 + CREEP * (1 + watch->streak * watch->streak / 64.0));
	}
}

void
policer_on_round(struct policer_watch *watch, uint32_t acked_bytes, uint32_t lost_bytes,
		 uint32_t packet_bytes, uint64_t now_ns)
{
	watch->acked_bytes = saturate32((uint64_t)watch->acked_bytes + acked_bytes);
	watch->lost_bytes = saturate32((uint64_t)watch->lost_bytes + lost_bytes);
	watch->rounds += watch->rounds < UINT8_MAX;

	double sent_bytes = (double)watch->acked_bytes + watch->lost_bytes;
	uint32_t ticks = (uint32_t)(now_ns / POLICER_TICK_NS) - watch->epoch_start;

	bool ripe = sent_bytes >= EPOCH_PACKETS * packet_bytes ||
		    watch->lost_bytes >= EPOCH_LOST_PACKETS * packet_bytes ||
		    (watch->rounds >= CLEAN_EPOCH_ROUNDS && !watch->lost_bytes);

	if (watch->rounds < EPOCH_ROUNDS || !ripe)
		return;
	judge(watch, watch->lost_bytes / sent_bytes,
	      (double)ticks * POLICER_TICK_NS / watch->acked_bytes);
	policer_restart(watch, now_ns);
}

void
policer_on_queue(struct policer_watch *watch, double window_byte_ns)
{
	watch->byte_ns *= (float)CUT_FACTOR;
	if (watch->byte_ns < window_byte_ns / 2) {
		watch->byte_ns = 0;
		watch->streak = 0;
	}
}
