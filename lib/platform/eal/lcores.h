/* Lcores: the EAL's, or plain threads where no EAL is needed. One thread at a time. */
#ifndef PLATFORM_EAL_LCORES_H
#define PLATFORM_EAL_LCORES_H

#include <sched.h>
#include <signal.h>
#include <stdbool.h>

/* Makes lcores without an EAL, on `cpus`. `wanted` has RTE_MAX_LCORE members. */
void lcores_make_threads(const bool *wanted, const cpu_set_t *cpus);
bool lcores_are_threads(void);

/* The running EAL's lcores were Weft's choice, from `cpus`, so they may be moved. */
void lcores_adopt(const cpu_set_t *cpus);

/* Undoes either of those. */
void lcores_forget(void);

/* Around the start of lcores, which inherit the mask and must leave the application's alone. */
void lcores_block_signals(sigset_t *before);

/* The NUMA node that has them all, or -1. */
int lcores_node_of_cpus(const cpu_set_t *cpus);

/* Each of these is as its namesake in weft_eal.h. */
unsigned lcores_list(unsigned *lcores, unsigned capacity);
int lcores_node(unsigned lcore);
int lcores_move(unsigned lcore, int node);
int lcores_run(void (*function)(unsigned lcore, void *argument), void *argument);

#endif
