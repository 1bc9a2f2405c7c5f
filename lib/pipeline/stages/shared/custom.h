/* Makes a program's own stage, as weft_pipeline.h describes it, into one like the others. */
#ifndef PIPELINE_STAGES_SHARED_CUSTOM_H
#define PIPELINE_STAGES_SHARED_CUSTOM_H

#include <weft_pipeline.h>

#include "pipeline/stage.h"

struct custom_type {
	struct stage_type type;
	struct weft_stage_type theirs;
	struct option_spec options[OPTIONS_MAX + 1];
};

int custom_type_init(struct custom_type *custom, const struct weft_stage_type *theirs,
		     struct error_text *problem);

#endif
