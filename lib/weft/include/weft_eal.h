/* Setting up: checking options and keys, starting DPDK's EAL, and running code on its lcores. */
#ifndef WEFT_EAL_H
#define WEFT_EAL_H

#include <weft.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * These need no EAL and touch no device. After -EINVAL weft_last_error() says what was expected,
 * and `member`, unless NULL, is set to the name of the option at fault.
 */
int weft_link_check(const struct weft_link_options *options, const char **member);
/* Whether it is an address or a prefix for `allow`. */
int weft_prefix_check(const char *prefix);

/* The name of each driver in turn, and then NULL. */
const char *weft_link_driver(unsigned index);

enum weft_link_key_type {
	WEFT_LINK_KEY_TEXT, /* const char *, NULL if it is left out */
	WEFT_LINK_KEY_UINT16, /* from 1 to `max`, 0 if it is left out */
	WEFT_LINK_KEY_NEGATED_FLAG, /* a bool that is set when the key is false */
};

/* A member of struct weft_link_options that only some drivers, or some devices, take. */
struct weft_link_key {
	const char *name; /* in a configuration file */
	const char *member; /* as weft_link_check() names it */
	const char *help;
	size_t offset; /* of the member */
	enum weft_link_key_type type;
	uint32_t max;
	bool for_devices; /* it belongs to a kind of device, and not to a whole driver */
};

/* Each such member in turn, and then NULL: for programs that read links from a file. */
const struct weft_link_key *weft_link_key_at(unsigned index);

/*
 * Whether a link with these options could reach "address:port", or every one of a list of them. It
 * looks up no name.
 */
int weft_peer_check(const struct weft_link_options *options, const char *peer);

/*
 * Turns "name:port" into the "address:port" that weft_endpoint_create() would try first, which that
 * then takes without blocking. weft_peer_lookup() gives all of the addresses. This may block. Any
 * thread.
 */
int weft_peer_resolve(struct weft_link *link, const char *peer,
		      char address[WEFT_ADDRESS_TEXT_BYTES]);

#define WEFT_PEER_TEXT_BYTES (8 * WEFT_ADDRESS_TEXT_BYTES)

/*
 * Turns a peer into the list of all the addresses that weft_endpoint_create() would try on a link
 * with these options, which that then takes without blocking. Returns 0, or 1 if part of `peer` was
 * left out: weft_last_error() then says why. This may block. Any thread: it uses no open link, so
 * closing one need not wait for a slow resolver.
 */
int weft_peer_lookup(const struct weft_link_options *options, const char *peer,
		     char addresses[WEFT_PEER_TEXT_BYTES]);

/* Writes a new random key to a file that only its owner can read. -EEXIST never overwrites. */
int weft_key_create(const char *path);

/* Whether a file holds a key: 0, or 1 if others can read or change it. A pipe is left unread. */
int weft_key_check(const char *path);

struct weft_eal_options {
	size_t size;
	/* The user's EAL arguments, without a program name. They win over what Weft derives. */
	const char *const *arguments;
	unsigned argument_count;
	/* Every link that will be opened: devices, hugepages and memory follow from them. */
	unsigned link_count;
	const struct weft_link_options *const *links;
	/*
	 * The lcore ids to make, spread over the CPUs that the process may use; default lcore 0.
	 * Lcores chosen by the arguments replace them. NULL with a count asks for at least that
	 * many.
	 */
	const unsigned *lcores;
	unsigned lcore_count;
};

/*
 * Once in a process; -EALREADY if an EAL runs, whoever started it. -EINVAL if the EAL rejects the
 * arguments. The calling thread keeps its CPU affinity.
 *
 * With no arguments, and `links` that is not NULL and holds no DPDK link, no EAL starts:
 * the lcores are plain threads, and the calls below work the same.
 */
int weft_eal_start(const struct weft_eal_options *options);

/*
 * The arguments that weft_eal_start() would give the EAL, between spaces, or "" if it would start
 * none. The caller frees the text. It needs no privilege and touches no device.
 */
int weft_eal_describe(const struct weft_eal_options *options, char **text);

/* Stops an EAL that Weft started, after every link is closed. It cannot start again. */
void weft_eal_stop(void);

/* Fills at most `capacity` lcore ids, in rising order, and returns how many the EAL has. */
unsigned weft_eal_lcores(unsigned *lcores, unsigned capacity);

/* The NUMA node of the link's device, or -1 if it has none. */
int weft_link_node(const struct weft_link *link);

/* The NUMA node of an lcore, or -1. */
int weft_eal_lcore_node(unsigned lcore);

/*
 * From the next weft_eal_run(), keeps an lcore on a NUMA node, or for -1 on any. It goes elsewhere
 * if the node has no CPU left for it and another has. -EPERM if the EAL's arguments placed it.
 */
int weft_eal_lcore_move(unsigned lcore, int node);

/* Calls `function` on every lcore at once, the main one too, and waits for them all. */
int weft_eal_run(void (*function)(unsigned lcore, void *argument), void *argument);

#ifdef __cplusplus
}
#endif

#endif
