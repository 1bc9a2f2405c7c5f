/* Weft refuses a send for lack of memory. The provider calls the wrapper below. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

#include <weft.h>

#include "node.h"

#define SEND_COUNT COUNT_OF(sends)

/* The call that takes this from 1 to 0 is refused. */
static atomic_int calls_until_refusal;

int
weft_send_burst(struct weft_endpoint *endpoint, const struct weft_message *messages, unsigned count)
{
	__typeof__(weft_send_burst) *real = dlsym(RTLD_NEXT, "weft_send_burst");

	return calls_until_refusal-- == 1 ? -ENOMEM : real(endpoint, messages, count);
}

/* Between them they need every kind of header, chunks and a batch. */
static const struct {
	size_t length;
	uint64_t flags;
} sends[] = {
	{ 100, FI_DELIVERY_COMPLETE }, { 100, FI_MATCH_COMPLETE },
	{ ANNOUNCED_BYTES, 0 },	       { CHUNK_BYTES + 1, FI_DELIVERY_COMPLETE },
	{ 100, FI_INJECT_COMPLETE },   { 4 * KIB, FI_INJECT_COMPLETE },
};

/* Returns false if either side was told of a failure. */
static bool
transfer(const char *source, char *target, size_t length, uint64_t flags)
{
	ssize_t result;

	memset(target, 0, length);
	POST(fi_trecv(b->ep, target, length, NULL, b->peer, 1, 0, b));
	result = send_with(a, source, length, 1, a, flags);
	/* A call that is refused outright leaves the connection as it was. */
	if (result == -FI_ENOMEM)
		result = send_with(a, source, length, 1, a, flags);
	OK(result);

	int send_error = next_entry(a).err, receive_error = next_entry(b).err;

	if (!receive_error)
		assert_same(target, source, length);
	return !send_error && !receive_error;
}

static void
every_operation_ends_whichever_send_finds_no_memory(void **state UNUSED)
{
	char *source = pattern(CHUNK_BYTES + 1), *target = blank(CHUNK_BYTES + 1);

	setenv("FI_WEFT_BATCH", "4KiB", true);
	for (int refused = 1;; refused++) {
		size_t done = 0;

		open_pair((struct node_options){ 0 });
		settle(a, b);
		calls_until_refusal = refused;
		while (done < SEND_COUNT &&
		       transfer(source, target, sends[done].length, sends[done].flags))
			done++;
		if (atomic_exchange(&calls_until_refusal, 0) > 0) {
			assert_int_equal(done, SEND_COUNT);
			assert_true(refused > (int)SEND_COUNT);
			return;
		}
		node_close(a);
		node_close(b);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_operation_ends_whichever_send_finds_no_memory),
	};

	/* Using the library keeps it among this program's own, where dlsym() looks. */
	return weft_now_ns() ? RUN(tests) : EXIT_FAILURE;
}
