/* A trial runs in a process of its own, in which it makes the nth allocation fail. */
#ifndef TEST_UNIT_ALLOCATION_TRIAL_H
#define TEST_UNIT_ALLOCATION_TRIAL_H

#include <stdio.h>
#include <unistd.h>

#include "test/unit/allocation/failing.h"

#define require(condition) \
	((condition) ? (void)0 \
		     : (fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition), \
			_exit(1)))

/* Trials run side by side, so each has a loopback address of its own. */
#define TRIAL_ADDRESS "127.%d.%d.%d"
#define TRIAL_ADDRESS_BYTES 128 + (getpid() >> 16), getpid() >> 8 & 0xff, getpid() & 0xff

/* Each returns whether the work succeeded, having checked the result or the error. */
bool talk_over_sockets(unsigned nth);
bool talk_over_shm(unsigned nth);
bool talk_over_rings(unsigned nth);
bool load_pipelines(unsigned nth);
bool run_line_pipelines(unsigned nth);
bool run_packet_pipelines(unsigned nth);
bool run_command_pipelines(unsigned nth);
bool report_on_pipelines(unsigned nth);

#endif
