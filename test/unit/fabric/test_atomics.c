/* Atomics on a peer's registered memory. */
#include <complex.h>
#include <pthread.h>

#include "node.h"

#define ADDITIONS 3000

static const struct node_options one_sided = { ONE_SIDED_CAPS, .counts = true };

static ssize_t
apply(enum fi_datatype datatype, enum fi_op op, const void *operand, const void *comparand,
      void *result, uint64_t offset)
{
	if (op >= FI_CSWAP)
		return fi_compare_atomic(a->ep, operand, 1, NULL, comparand, NULL, result, NULL,
					 a->peer, offset, KEY, datatype, op, a);
	return fi_fetch_atomic(a->ep, operand, 1, NULL, result, NULL, a->peer, offset, KEY,
			       datatype, op, a);
}

/* What C makes of each operation, as libfabric's manual defines them. */
#define UNORDERED(op, old, operand, comparand) \
	((op) == FI_SUM		   ? (old) + (operand) \
	 : (op) == FI_PROD	   ? (old) * (operand) \
	 : (op) == FI_LOR	   ? (old) || (operand) \
	 : (op) == FI_LAND	   ? (old) && (operand) \
	 : (op) == FI_LXOR	   ? !(old) != !(operand) \
	 : (op) == FI_ATOMIC_WRITE ? (operand) \
	 : ((op) == FI_CSWAP && (comparand) == (old)) || \
			 ((op) == FI_CSWAP_NE && (comparand) != (old)) \
		 ? (operand) \
		 : (old))
#define ORDERED(op, old, operand, comparand) \
	(((op) == FI_MIN && (operand) < (old)) || ((op) == FI_MAX && (operand) > (old)) || \
			 ((op) == FI_CSWAP_LE && (comparand) <= (old)) || \
			 ((op) == FI_CSWAP_LT && (comparand) < (old)) || \
			 ((op) == FI_CSWAP_GE && (comparand) >= (old)) || \
			 ((op) == FI_CSWAP_GT && (comparand) > (old)) \
		 ? (operand) \
		 : UNORDERED(op, old, operand, comparand))
#define BITWISE(op, old, operand, comparand) \
	((op) == FI_BOR	    ? (old) | (operand) \
	 : (op) == FI_BAND  ? (old) & (operand) \
	 : (op) == FI_BXOR  ? (old) ^ (operand) \
	 : (op) == FI_MSWAP ? ((operand) & (comparand)) | ((old) & ~(comparand)) \
			    : ORDERED(op, old, operand, comparand))

/* Tries each supported operation on each triple of the values, aligned or not. */
#define CHECKER(name, type, datatype, model, ...) \
	static unsigned name(char *memory) \
	{ \
		static const type values[] = { __VA_ARGS__ }; \
		unsigned supported = 0; \
		size_t most; \
\
		for (enum fi_op op = 0; op <= FI_MSWAP; op++) { \
			if (fi_fetch_atomicvalid(a->ep, datatype, op, &most) && \
			    fi_compare_atomicvalid(a->ep, datatype, op, &most)) \
				continue; \
			supported++; \
			for (unsigned i = 0; i < 27; i++) { \
				type old = values[i % 3], operand = values[i / 3 % 3], \
				     comparand = values[i / 9], result, now; \
\
				memcpy(memory + i % 2, &old, sizeof(old)); \
				POST(apply(datatype, op, &operand, &comparand, &result, i % 2)); \
				expect(a, a, 0); \
				memcpy(&now, memory + i % 2, sizeof(now)); \
				assert_true(result == old && \
					    now == (type)model(op, old, operand, comparand)); \
			} \
		} \
		return supported; \
	}

// NOLINTBEGIN(readability-function-cognitive-complexity, bugprone-signed-char-misuse)
CHECKER(check_int8, int8_t, FI_INT8, BITWISE, 0, -3, 100)
CHECKER(check_uint8, uint8_t, FI_UINT8, BITWISE, 0, 3, 200)
CHECKER(check_int16, int16_t, FI_INT16, BITWISE, 0, -3, 30000)
CHECKER(check_uint16, uint16_t, FI_UINT16, BITWISE, 0, 3, 40000)
CHECKER(check_int32, int32_t, FI_INT32, BITWISE, 0, -3, 40000)
CHECKER(check_uint32, uint32_t, FI_UINT32, BITWISE, 0, 3, UINT32_MAX)
CHECKER(check_int64, int64_t, FI_INT64, BITWISE, 0, -3, INT32_MAX)
CHECKER(check_uint64, uint64_t, FI_UINT64, BITWISE, 0, 3, UINT64_MAX)
CHECKER(check_float, float, FI_FLOAT, ORDERED, -0.0f, -3.25f, 0.1f)
CHECKER(check_double, double, FI_DOUBLE, ORDERED, 0, -3.25, 1e100)
CHECKER(check_float_complex, float complex, FI_FLOAT_COMPLEX, UNORDERED, 0, 2 * I, 1.5f - I)
CHECKER(check_double_complex, double complex, FI_DOUBLE_COMPLEX, UNORDERED, 0, 2 * I, 1.5 - I)
// NOLINTEND(readability-function-cognitive-complexity, bugprone-signed-char-misuse)

static void
check_every_datatype(char *memory)
{
	static unsigned (*const integers[])(char *) = { check_int8,   check_uint8, check_int16,
							check_uint16, check_int32, check_uint32,
							check_int64,  check_uint64 };

	for (size_t i = 0; i < COUNT_OF(integers); i++)
		assert_int_equal(integers[i](memory), 19);
	assert_int_equal(check_float(memory), 15);
	assert_int_equal(check_double(memory), 15);
	assert_int_equal(check_float_complex(memory), 9);
	assert_int_equal(check_double_complex(memory), 9);
}

static void
each_operation_on_each_datatype_does_what_c_does(void **state UNUSED)
{
	open_pair(one_sided);
	check_every_datatype(expose(b, 32, ALL_RIGHTS));
}

static void
an_endpoint_reaches_its_own_memory(void **state UNUSED)
{
	node_open(a, one_sided);
	meet(a, &a->name);
	check_every_datatype(expose(a, 32, ALL_RIGHTS));
}

static void
the_longest_comparison_goes_in_parts(void **state UNUSED)
{
	size_t count;

	open_pair(one_sided);
	OK(fi_compare_atomicvalid(a->ep, FI_UINT32, FI_CSWAP, &count));

	size_t bytes = count * sizeof(uint32_t);
	char *memory = expose(b, bytes, ALL_RIGHTS), *old = pattern(bytes),
	     *wanted = pattern(bytes);
	char *results = blank(bytes);

	memcpy(memory, old, bytes);
	POST(fi_compare_atomicv(a->ep,
				(struct fi_ioc[]){ { wanted, 1 }, { wanted + 4, count - 1 } }, NULL,
				2, &(struct fi_ioc){ old, count }, NULL, 1,
				(struct fi_ioc[]){ { results, 2 }, { results + 8, count - 2 } },
				NULL, 2, a->peer, 0, KEY, FI_UINT32, FI_CSWAP, a));
	assert_int_equal(expect(a, a, 0).flags, FI_ATOMIC | FI_READ);
	assert_same(results, old, bytes);
	assert_same(memory, wanted, bytes);
	assert_int_equal(
		fi_atomic(a->ep, old, count + 1, NULL, a->peer, 0, KEY, FI_UINT32, FI_SUM, a),
		-FI_EMSGSIZE);
}

static void
wrong_keys_bounds_and_rights_are_refused(void **state UNUSED)
{
	uint64_t one = 1, result = 9;

	open_pair(one_sided);

	char *memory = expose(b, 16, FI_REMOTE_READ);

	POST(fi_atomic(a->ep, &one, 1, NULL, a->peer, 0, KEY + 1, FI_UINT64, FI_SUM, a));
	expect(a, a, FI_ENOKEY);
	POST(apply(FI_UINT64, FI_SUM, &one, NULL, &result, 0));
	expect(a, a, FI_EACCES);
	POST(apply(FI_UINT64, FI_ATOMIC_READ, NULL, NULL, &result, 9));
	expect(a, a, FI_EFAULT);
	assert_int_equal(result, 9);
	POST(apply(FI_UINT64, FI_ATOMIC_READ, NULL, NULL, &result, 8));
	expect(a, a, 0);
	assert_int_equal(result, 0);
	OK(fi_close(&b->region->fid));
	assert_same(memory, blank(16), 16);
	expose(b, 16, FI_REMOTE_WRITE);
	POST(apply(FI_UINT64, FI_SUM, &one, NULL, &result, 0));
	expect(a, a, FI_EACCES);
}

static void
operations_that_it_lacks_are_refused_at_once(void **state UNUSED)
{
	struct fi_atomic_attr limits;
	uint64_t one = 1;

	open_pair(one_sided);
	assert_int_equal(apply(FI_LONG_DOUBLE, FI_SUM, &one, NULL, &one, 0), -FI_EOPNOTSUPP);
	assert_int_equal(apply(FI_DOUBLE, FI_BOR, &one, NULL, &one, 0), -FI_EOPNOTSUPP);
	assert_int_equal(fi_inject_atomic(a->ep, &one, 1, a->peer, 0, KEY, FI_UINT64, FI_CSWAP),
			 -FI_EOPNOTSUPP);
	assert_int_equal(fi_query_atomic(a->domain, FI_UINT64, FI_ATOMIC_READ, &limits, 0),
			 -FI_EOPNOTSUPP);
	OK(fi_query_atomic(a->domain, FI_UINT16, FI_MSWAP, &limits, FI_COMPARE_ATOMIC));
	assert_int_equal(limits.size, 2);
}

static bool stops;

static void *
add_locally(void *total)
{
	uintptr_t count = 0;

	for (; !__atomic_load_n(&stops, __ATOMIC_RELAXED); count++)
		__atomic_fetch_add((uint64_t *)total, 1, __ATOMIC_RELAXED);
	return CONTEXT(count);
}

static void
no_addition_is_lost_or_repeated_under_faults_beside_the_processors_own(void **state UNUSED)
{
	const uint64_t one = 1;
	pthread_t thread;
	void *local_count;

	setenv("FI_WEFT_IMPAIR", "loss=0.05,duplicate=0.05,reorder=0.05", true);
	open_pair(one_sided);

	uint64_t *total = (uint64_t *)expose(b, sizeof(*total), ALL_RIGHTS);

	OK(pthread_create(&thread, NULL, add_locally, total));
	for (unsigned i = 0; i < ADDITIONS; i++)
		POST(fi_inject_atomic(a->ep, &one, 1, a->peer, 0, KEY, FI_UINT64, FI_SUM));

	int waited = fi_cntr_wait(a->sent, ADDITIONS, PATIENCE_MS);

	__atomic_store_n(&stops, true, __ATOMIC_RELAXED);
	OK(pthread_join(thread, &local_count));
	OK(waited);
	assert_int_equal(*total, ADDITIONS + (uintptr_t)local_count);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(each_operation_on_each_datatype_does_what_c_does),
		TEST(an_endpoint_reaches_its_own_memory),
		TEST(the_longest_comparison_goes_in_parts),
		TEST(wrong_keys_bounds_and_rights_are_refused),
		TEST(operations_that_it_lacks_are_refused_at_once),
		TEST(no_addition_is_lost_or_repeated_under_faults_beside_the_processors_own),
	};

	return RUN(tests);
}
