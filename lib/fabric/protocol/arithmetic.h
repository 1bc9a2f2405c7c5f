/* What libfabric's atomic operations do to memory. */
#ifndef FABRIC_PROTOCOL_ARITHMETIC_H
#define FABRIC_PROTOCOL_ARITHMETIC_H

#include <stdbool.h>

#include <rdma/fi_domain.h>

/* The bytes of an element, or 0 unless the provider has this operation on this datatype. */
size_t arithmetic_element_bytes(unsigned datatype, unsigned op);

/* The values that a request carries for each element: none, an operand, or a comparand too. */
static inline unsigned
arithmetic_operand_count(unsigned op)
{
	return op == FI_ATOMIC_READ ? 0 : op >= FI_CSWAP ? 2 : 1;
}

/*
 * Changes `bytes` of the target. `operands` holds as many bytes, and then any comparands. `results`
 * gets the old values. An aligned element of up to 8 bytes changes in one instruction, so that
 * other processes which share the memory may use atomics on it too.
 */
void arithmetic_apply(unsigned datatype, unsigned op, char *target, size_t bytes,
		      const char *operands, char *results);

#endif
