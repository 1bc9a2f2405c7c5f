/* A link's keys, from its options. */
#ifndef WEFT_KEY_H
#define WEFT_KEY_H

#include <weft.h>

#include "crypto/keyring.h"

/* Gives NULL if the options name no key. Sets the last error if it fails. */
int keyring_load(const struct weft_link_options *options, struct keyring **keyring);

/* Wipes it. NULL does nothing. */
void keyring_free(struct keyring *keyring);

#endif
