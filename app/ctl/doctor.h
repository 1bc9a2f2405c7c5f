/* weft-ctl doctor: what this machine lacks for each kind of link. It changes nothing. */
#ifndef CTL_DOCTOR_H
#define CTL_DOCTOR_H

#include <stdbool.h>

/* Prints the findings. Returns the exit status: 1 if a NIC that was handed to DPDK cannot work. */
int doctor_run(bool json);

#endif
