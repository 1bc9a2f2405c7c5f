/* The EAL's lcores. Each call is as its namesake in weft_eal.h. */
#ifndef RUNTIME_LCORES_H
#define RUNTIME_LCORES_H

unsigned lcores_list(unsigned *lcores, unsigned capacity);
int lcores_node(unsigned lcore);
int lcores_run(void (*function)(unsigned lcore, void *argument), void *argument);

#endif
