#include "fabric/protocol/arithmetic.h"

#include <complex.h>
#include <string.h>

#include "support/count_of.h"

enum number_kind {
	NUMBER_SIGNED,
	NUMBER_UNSIGNED,
	NUMBER_REAL,
	NUMBER_COMPLEX,
};

/* Hosts do not agree on the format of a long double, so there is none. */
static const struct datatype {
	enum number_kind kind;
	unsigned bytes;
} datatypes[] = {
	[FI_INT8] = { NUMBER_SIGNED, 1 },
	[FI_UINT8] = { NUMBER_UNSIGNED, 1 },
	[FI_INT16] = { NUMBER_SIGNED, 2 },
	[FI_UINT16] = { NUMBER_UNSIGNED, 2 },
	[FI_INT32] = { NUMBER_SIGNED, 4 },
	[FI_UINT32] = { NUMBER_UNSIGNED, 4 },
	[FI_INT64] = { NUMBER_SIGNED, 8 },
	[FI_UINT64] = { NUMBER_UNSIGNED, 8 },
	[FI_FLOAT] = { NUMBER_REAL, 4 },
	[FI_DOUBLE] = { NUMBER_REAL, 8 },
	[FI_FLOAT_COMPLEX] = { NUMBER_COMPLEX, 8 },
	[FI_DOUBLE_COMPLEX] = { NUMBER_COMPLEX, 16 },
};

/* Unused bytes are 0, so on a little-endian host `u64` is any unsigned integer's value. */
union element {
	double complex double_complex;
	float complex float_complex;
	double double_real;
	float float_real;
	uint64_t u64;
	uint32_t u32;
	uint16_t u16;
	uint8_t u8;
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements travel as they are stored");

size_t
arithmetic_element_bytes(unsigned datatype, unsigned op)
{
	bool is_bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
	bool orders = op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);

	if (datatype >= COUNT_OF(datatypes) || op > FI_MSWAP ||
	    (is_bitwise && datatypes[datatype].kind >= NUMBER_REAL) ||
	    (orders && datatypes[datatype].kind == NUMBER_COMPLEX))
		return 0;
	return datatypes[datatype].bytes;
}

static double
real_of(const struct datatype *type, union element element)
{
	return type->bytes == sizeof(float) ? element.float_real : element.double_real;
}

static double complex
complex_of(const struct datatype *type, union element element)
{
	return type->bytes == sizeof(float complex) ? element.float_complex
						    : element.double_complex;
}

static bool
is_equal(const struct datatype *type, union element a, union element b)
{
	if (type->kind == NUMBER_COMPLEX)
		return complex_of(type, a) == complex_of(type, b);
	return type->kind == NUMBER_REAL ? real_of(type, a) == real_of(type, b) : a.u64 == b.u64;
}

static bool
is_less(const struct datatype *type, union element a, union element b)
{
	/* With the sign bit flipped, signed numbers sort as unsigned ones. */
	uint64_t sign = (uint64_t)(type->kind == NUMBER_SIGNED) << (8 * type->bytes - 1) % 64;

	return type->kind == NUMBER_REAL ? real_of(type, a) < real_of(type, b)
					 : (a.u64 ^ sign) < (b.u64 ^ sign);
}

static bool
is_true(const struct datatype *type, union element element)
{
	return !is_equal(type, element, (union element){ 0 });
}

static union element
from_number(const struct datatype *type, double complex number)
{
	union element element = { 0 };

	/* A real number is the first half of a complex one. */
	if (type->bytes == (type->kind == NUMBER_REAL ? sizeof(float) : sizeof(float complex)))
		element.float_complex = (float complex)number;
	else
		element.double_complex = number;
	return element;
}

static union element
from_truth(const struct datatype *type, bool truth)
{
	return type->kind >= NUMBER_REAL ? from_number(type, truth)
					 : (union element){ .u64 = truth };
}

static union element
add_or_multiply(const struct datatype *type, bool adds, union element a, union element b)
{
	if (type->kind == NUMBER_COMPLEX)
		return from_number(type, adds ? complex_of(type, a) + complex_of(type, b)
					      : complex_of(type, a) * complex_of(type, b));
	if (type->kind == NUMBER_REAL)
		return from_number(type, adds ? real_of(type, a) + real_of(type, b)
					      : real_of(type, a) * real_of(type, b));
	return (union element){ .u64 = adds ? a.u64 + b.u64 : a.u64 * b.u64 };
}

static bool
takes_operand(const struct datatype *type, unsigned op, union element old, union element operand,
	      union element comparand)
{
	switch (op) {
	case FI_MIN:
		return is_less(type, operand, old);
	case FI_MAX:
		return is_less(type, old, operand);
	case FI_CSWAP:
		return is_equal(type, comparand, old);
	case FI_CSWAP_NE:
		return !is_equal(type, comparand, old);
	case FI_CSWAP_LE:
		return is_less(type, comparand, old) || is_equal(type, comparand, old);
	case FI_CSWAP_LT:
		return is_less(type, comparand, old);
	case FI_CSWAP_GE:
		return is_less(type, old, comparand) || is_equal(type, comparand, old);
	case FI_CSWAP_GT:
		return is_less(type, old, comparand);
	default:
		return op == FI_ATOMIC_WRITE;
	}
}

static union element
combine(const struct datatype *type, unsigned op, union element old, union element operand,
	union element comparand)
{
	switch (op) {
	case FI_SUM:
	case FI_PROD:
		return add_or_multiply(type, op == FI_SUM, old, operand);
	case FI_LOR:
		return from_truth(type, is_true(type, old) || is_true(type, operand));
	case FI_LAND:
		return from_truth(type, is_true(type, old) && is_true(type, operand));
	case FI_LXOR:
		return from_truth(type, is_true(type, old) != is_true(type, operand));
	case FI_BOR:
		return (union element){ .u64 = old.u64 | operand.u64 };
	case FI_BAND:
		return (union element){ .u64 = old.u64 & operand.u64 };
	case FI_BXOR:
		return (union element){ .u64 = old.u64 ^ operand.u64 };
	case FI_MSWAP:
		return (union element){ .u64 = (operand.u64 & comparand.u64) |
					       (old.u64 & ~comparand.u64) };
	default:
		return takes_operand(type, op, old, operand, comparand) ? operand : old;
	}
}

static bool
is_word(const void *place, size_t bytes)
{
	return bytes <= sizeof(uint64_t) && (uintptr_t)place % bytes == 0;
}

#define LOAD(member) \
	element.member = \
		__atomic_load_n((const __typeof__(element.member) *)place, __ATOMIC_SEQ_CST)

static union element
load(const void *place, size_t bytes)
{
	union element element = { 0 };

	if (!is_word(place, bytes))
		memcpy(&element, place, bytes);
	else if (bytes == sizeof(uint64_t))
		LOAD(u64);
	else if (bytes == sizeof(uint32_t))
		LOAD(u32);
	else if (bytes == sizeof(uint16_t))
		LOAD(u16);
	else
		LOAD(u8);
	return element;
}

#define SWAP(member) \
	__atomic_compare_exchange_n((__typeof__(old->member) *)place, &old->member, wanted.member, \
				    false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

/* Returns false, and updates `old`, if someone else has changed the place. */
static bool
replace(void *place, size_t bytes, union element *old, union element wanted)
{
	if (!is_word(place, bytes))
		return memcpy(place, &wanted, bytes);
	if (bytes == sizeof(uint64_t))
		return SWAP(u64);
	if (bytes == sizeof(uint32_t))
		return SWAP(u32);
	return bytes == sizeof(uint16_t) ? SWAP(u16) : SWAP(u8);
}

void
arithmetic_apply(unsigned datatype, unsigned op, char *target, size_t bytes, const char *operands,
		 char *results)
{
	const struct datatype *type = &datatypes[datatype];
	unsigned operand_count = arithmetic_operand_count(op);

	for (size_t at = 0; at < bytes; at += type->bytes) {
		union element old = load(target + at, type->bytes), given[2] = { 0 };

		for (unsigned i = 0; i < operand_count; i++)
			given[i] = load(operands + i * bytes + at, type->bytes);
		while (operand_count && !replace(target + at, type->bytes, &old,
						 combine(type, op, old, given[0], given[1])))
			continue;
		memcpy(results + at, &old, type->bytes);
	}
}
