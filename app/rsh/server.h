/* The far end, which ssh starts. */
#ifndef RSH_SERVER_H
#define RSH_SERVER_H

#include "support/error_text.h"

/* Takes a request on standard input, and serves it in a child. Returns 0, or -1 with the cause. */
int server_run(struct error_text *problem);

#endif
