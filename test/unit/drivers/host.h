/*
 * A machine of the test's own, in new namespaces. Its "ConnectX" is the veth cx0 and an entry in a
 * made-up sysfs tree, which the real libibverbs reads. The cable leads to far0 in namespace "far".
 */
#ifndef TEST_UNIT_DRIVERS_OWN_HOST_H
#define TEST_UNIT_DRIVERS_OWN_HOST_H

#include <stdbool.h>

#include <rte_common.h>

#include "test/support/last_error.h"

#define CARD_PCI "0000:3b:00.0"
#define CARD_MTU 1400
#define CARD_NODE 1

#define OWN_IPV4 "198.18.0.1"
#define OWN_IPV6 "2001:db8::1"
#define FAR_IPV4 "198.18.0.2"
#define FAR_IPV6 "2001:db8::2"
#define FAR_MAC "02:00:00:00:00:02"

#define TIMEOUT_MS 60000

#define SKIPPED_PROGRAM 77

/* Call before there are threads. False, having said why, if the process lacks the privilege. */
bool host_enter(void);

/* Runs `ip` with these words, and fails the test if it does. Returns what it printed. */
const char *host_ip(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A UDP socket, here or at the far end, bound to "address:port"; or a negative errno. */
int host_socket(bool far, const char *local);

#endif
