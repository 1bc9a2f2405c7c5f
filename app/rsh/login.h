/* The ssh process through which the far end is started. */
#ifndef RSH_LOGIN_H
#define RSH_LOGIN_H

#include <stdio.h>
#include <sys/types.h>

#include "support/error_text.h"

struct ssh_host {
	const char *name; /* [USER@]HOST, as it was typed */
	char *const *ssh_options;
	int ssh_option_count;
};

struct login {
	pid_t pid;
	FILE *to; /* the far command's standard input */
	FILE *from; /* and its output */
};

/* Returns 0, or -1 with the cause. */
int login_start(struct login *login, const struct ssh_host *host, const char *command,
		struct error_text *problem);

/* Closes the streams, and gives ssh a moment to exit. Returns its exit status, or -1. */
int login_end(struct login *login);

/* What ssh's configuration makes of the name, such as an alias's address. The caller frees it. */
char *login_host_name(const struct ssh_host *host);

#endif
