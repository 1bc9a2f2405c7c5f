/* A pipeline file as a JSON tree, with its variables replaced. */
#ifndef PIPELINE_DOCUMENT_H
#define PIPELINE_DOCUMENT_H

#include <jansson.h>

#include "pipeline/problem.h"

/* Each setting is "NAME=VALUE", and wins over "vars". Returns a new reference, or NULL. */
json_t *document_load(const char *path, const char *const *settings, unsigned setting_count,
		      struct problem *problem);

#endif
