#include <isa-l/crc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "checksum/crc32c.h"
#include "checksum/kernel.h"
#include "test/support/seeded.h"

#define ALIGNMENTS 64
#define EVERY_LENGTH_UP_TO 2100
#define AREA_BYTES (256u << 10)
#define UNTOUCHED 0x5a

extern const struct crc32c_kernel crc32c_emulated_avx512;

/* Each lies between two pages that fault when touched. */
static uint8_t *source;
static uint8_t *destination;
static uint8_t untouched[ALIGNMENTS];

static uint8_t *
map_guarded(void)
{
	size_t page_bytes = sysconf(_SC_PAGESIZE);
	uint8_t *memory = mmap(NULL, AREA_BYTES + 2 * page_bytes, PROT_NONE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	assert_int_equal(mprotect(memory + page_bytes, AREA_BYTES, PROT_READ | PROT_WRITE), 0);
	return memory + page_bytes;
}

static int
map_areas(void **state)
{
	(void)state;
	source = map_guarded();
	destination = map_guarded();
	random_fill(&(struct random){ 1 }, source, AREA_BYTES);
	memset(untouched, UNTOUCHED, sizeof(untouched));
	return mprotect(source, AREA_BYTES, PROT_READ);
}

static size_t
margin(size_t available_bytes)
{
	return available_bytes < ALIGNMENTS ? available_bytes : ALIGNMENTS;
}

static void
check(const struct crc32c_kernel *kernel, size_t from_offset, size_t to_offset, size_t length)
{
	uint32_t initial = random_next(&(struct random){ length * ALIGNMENTS + from_offset });
	uint8_t *from = source + from_offset;
	uint8_t *to = destination + to_offset;
	size_t before = margin(to_offset);
	size_t after = margin(AREA_BYTES - to_offset - length);
	uint32_t expected = crc32_iscsi(from, (int)length, initial);
	const char *fault = NULL;

	memset(to - before, UNTOUCHED, before + length + after);
	if (kernel->sum(initial, from, length) != expected)
		fault = "wrong sum";
	else if (kernel->copy(initial, to, from, length) != expected)
		fault = "wrong sum when copying";
	else if (memcmp(to, from, length))
		fault = "wrong copy";
	else if (memcmp(to - before, untouched, before) || memcmp(to + length, untouched, after))
		fault = "wrote outside the destination";
	if (fault)
		fail_msg("%s: %zu bytes from offset %zu to %zu", fault, length, from_offset,
			 to_offset);
}

/* Gaps of 0 put the source or the destination against a guard page, at either end. */
static void
check_near_both_guards(const struct crc32c_kernel *kernel, size_t from_gap, size_t to_gap,
		       size_t length)
{
	check(kernel, from_gap, to_gap, length);
	check(kernel, AREA_BYTES - length - from_gap, AREA_BYTES - length - to_gap, length);
}

static void
matches_isal_at_every_length_and_alignment(void **state)
{
	const struct crc32c_kernel *kernel = *state;
	struct random random = { 1 };

	for (size_t length = 0; length <= EVERY_LENGTH_UP_TO; length++)
		for (size_t gap = 0; gap < ALIGNMENTS; gap++)
			check_near_both_guards(kernel, gap, (gap + length) % ALIGNMENTS, length);
	/* Past two of the longest blocks. */
	for (size_t length = EVERY_LENGTH_UP_TO; length < 10000; length++)
		check_near_both_guards(kernel, 0, random_below(&random, ALIGNMENTS), length);
	for (unsigned i = 0; i < 50; i++)
		check_near_both_guards(kernel, random_below(&random, ALIGNMENTS), 0,
				       random_below(&random, AREA_BYTES - ALIGNMENTS));
}

static void
gives_the_values_of_rfc_3720(void **state)
{
	uint8_t bytes[32] = { 0 };

	(void)state;
	assert_int_equal(~crc32c(CRC32C_INITIAL, bytes, sizeof(bytes)), 0x8a9136aa);
	memset(bytes, 0xff, sizeof(bytes));
	assert_int_equal(~crc32c(CRC32C_INITIAL, bytes, sizeof(bytes)), 0x62a8ab43);
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = i;
	assert_int_equal(~crc32c(CRC32C_INITIAL, bytes, sizeof(bytes)), 0x46dd794e);
}

static void
an_empty_span_may_be_null(void **state)
{
	(void)state;
	assert_int_equal(crc32c(7, NULL, 0), 7);
	assert_int_equal(crc32c_copy(7, NULL, NULL, 0), 7);
	assert_int_equal(crc32c_portable.sum(7, NULL, 0), 7);
	assert_int_equal(crc32c_portable.copy(7, NULL, NULL, 0), 7);
}

static void
pieces_sum_like_the_whole(struct random *random)
{
	size_t length = random_size(random, 20000);
	uint32_t crc = CRC32C_INITIAL;

	for (size_t offset = 0, piece; offset < length; offset += piece) {
		piece = random_size(random, length - offset);
		crc = random_percent(random, 50)
			      ? crc32c(crc, source + offset, piece)
			      : crc32c_copy(crc, destination + offset, source + offset, piece);
	}
	assert_int_equal(crc, crc32_iscsi(source, (int)length, CRC32C_INITIAL));
}

#define kernel_test(kernel) \
	{ \
		.name = #kernel "_matches_isal_at_every_length_and_alignment", \
		.test_func = matches_isal_at_every_length_and_alignment, \
		.initial_state = (void *)&kernel, \
	}

int
main(void)
{
	const struct CMUnitTest all[] = {
		cmocka_unit_test(gives_the_values_of_rfc_3720),
		cmocka_unit_test(an_empty_span_may_be_null),
		seeded_test(pieces_sum_like_the_whole, 500),
		kernel_test(crc32c_portable),
#ifdef __x86_64__
		kernel_test(crc32c_avx2),
		kernel_test(crc32c_avx512),
		kernel_test(crc32c_emulated_avx512),
#endif
	};
	struct CMUnitTest tests[sizeof(all) / sizeof(all[0])];
	size_t count = 0;

	/* A kernel that this CPU cannot run is no part of the product here, so it is not a skip. */
	for (size_t i = 0; i < sizeof(all) / sizeof(all[0]); i++) {
		const struct crc32c_kernel *kernel = all[i].initial_state;

		if (all[i].test_func != matches_isal_at_every_length_and_alignment ||
		    kernel->prepare())
			tests[count++] = all[i];
		else
			print_message("not for this CPU: %s\n", all[i].name);
	}
	return _cmocka_run_group_tests("checksum", tests, count, map_areas, NULL);
}
