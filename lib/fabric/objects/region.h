/* Memory needs no registration, but some programs register it all the same. */
#ifndef FABRIC_OBJECTS_REGION_H
#define FABRIC_OBJECTS_REGION_H

#include "fabric/provider.h"

extern struct fi_ops_mr region_calls;

#endif
