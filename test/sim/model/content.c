#include "test/sim/model/content.h"

#include <sys/param.h>

#include "test/support/random.h"

/* A prime, so that no stride brings a misplaced fragment onto the same bytes. */
#define PERIOD_BYTES 131071

/* Where the message continues, and how far that goes on. */
static const uint8_t *
locate(uint64_t key, size_t offset, size_t *length)
{
	static uint8_t noise[PERIOD_BYTES];
	static bool ready;

	if (!ready) {
		random_fill(&(struct random){ 0 }, noise, sizeof(noise));
		ready = true;
	}

	size_t start =
		(random_below(&(struct random){ key }, PERIOD_BYTES) + offset) % PERIOD_BYTES;

	*length = MIN(*length, PERIOD_BYTES - start);
	return noise + start;
}

void
content_fill(uint64_t key, size_t offset, void *bytes, size_t length)
{
	for (size_t done = 0, run; (run = length - done); done += run) {
		const uint8_t *source = locate(key, offset + done, &run);

		memcpy((uint8_t *)bytes + done, source, run);
	}
}

bool
content_matches(uint64_t key, size_t offset, const void *bytes, size_t length)
{
	for (size_t done = 0, run; (run = length - done); done += run) {
		const uint8_t *source = locate(key, offset + done, &run);

		if (memcmp((const uint8_t *)bytes + done, source, run) != 0)
			return false;
	}
	return true;
}
