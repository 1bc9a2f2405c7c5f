#ifndef DRIVERS_THREAD_H
#define DRIVERS_THREAD_H

#include <pthread.h>

/* Starts a thread that takes no signals, which are the application's. Sets the last error. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
