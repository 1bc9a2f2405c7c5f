#ifndef PLATFORM_EAL_INTERRUPTS_H
#define PLATFORM_EAL_INTERRUPTS_H

/*
 * DPDK 22.11's clean-up unmaps its memory under the interrupt thread, which crashes if it is still
 * taking in that a port has closed. Call this first, once every port is closed.
 */
void eal_interrupts_stop(void);

#endif
