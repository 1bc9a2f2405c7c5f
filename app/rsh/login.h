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

/*
 * Has ssh print its settings for the host, and returns its exit status. Unless `name` is NULL, that
 * gets the host's real name if ssh gives one, for the caller to free.
 */
int login_read_settings(const struct ssh_host *host, char **name);

#endif
