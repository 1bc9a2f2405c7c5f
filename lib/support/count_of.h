#ifndef SUPPORT_COUNT_OF_H
#define SUPPORT_COUNT_OF_H

/* RTE_DIM(), for code that includes nothing of DPDK's. */
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#endif
