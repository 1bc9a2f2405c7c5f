/* The near end. */
#ifndef RSH_CLIENT_H
#define RSH_CLIENT_H

#include "login.h"

struct client_options {
	struct ssh_host host;
	char *command;
	char *ports; /* or "" */
	char *timeout;
	const char *far_program; /* for the far shell to read */
};

/* Returns the command's exit status, or -1 with the cause. */
int client_run(const struct client_options *options, struct error_text *problem);

#endif
