/*
 * Stands in for the mlx5 PMD, through the linker's --wrap. Probing CARD_PCI gives an af_packet port
 * on cx0, which like a ConnectX shares its interface with the kernel. Calls are logged in words.
 */
#ifndef TEST_UNIT_DRIVERS_MLX5_CARD_H
#define TEST_UNIT_DRIVERS_MLX5_CARD_H

#include <stdbool.h>
#include <stdint.h>

/* The kernel is made to say that this interface is VLAN 100 on cx0, as it may have no VLANs. */
#define CARD_VLAN_INTERFACE "cx0.100"
#define CARD_VLAN 100

/* The calls since the last time, each followed by "; ". */
const char *card_take_log(void);

bool card_log_has(const char *words);

void card_refuse_next_rule(void);

/* Raises the event of a card that has gone. It can be probed again. */
void card_remove(void);

unsigned card_rule_count(void);

#endif
