/* A pipeline file as a JSON tree, with its variables replaced. */
#ifndef PIPELINE_CONFIG_DOCUMENT_H
#define PIPELINE_CONFIG_DOCUMENT_H

#include <jansson.h>

#include "pipeline/config/problem.h"

/*
 * Each setting is "NAME=VALUE", and wins over "vars". Returns a new reference, or NULL. `*blanks`
 * is a new reference too: from the path of each string that empty settings have left empty, to
 * the name of one of them. A pipeline's "for_each" comes back as a list of strings, and its
 * "stages" as a list with the stages for each.
 */
json_t *document_load(const char *path, const char *const *settings, unsigned setting_count,
		      json_t **blanks, struct error_text *problem);

#endif
