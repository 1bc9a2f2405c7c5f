/* Logs the outages, recoveries and changes of address that connections ride out. */
#ifndef PIPELINE_REMOTE_HEALTH_H
#define PIPELINE_REMOTE_HEALTH_H

#include "pipeline/remote/connection.h"

/* Call it in every turn. It looks at the connections only now and then. */
void health_review(struct connection_set *set);

#endif
