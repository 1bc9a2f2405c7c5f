/* Finds ConnectX devices through libibverbs. Needs no EAL, and opens no device. */
#ifndef DRIVERS_MLX5_DISCOVERY_H
#define DRIVERS_MLX5_DISCOVERY_H

#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

#include <rte_pci.h>

struct mlx5_card {
	char interface[IF_NAMESIZE];
	char pci_address[PCI_PRI_STR_SIZE];
	int node; /* or -1 */
	uint32_t mtu;
};

/*
 * `name` is an interface's, or a PCI address spelt in full. Finds only Ethernet ports of the card
 * itself: neither InfiniBand ones nor the representors of its virtual functions.
 */
bool mlx5_discover(const char *name, struct mlx5_card *card);

#endif
