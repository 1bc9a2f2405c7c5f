/* The option tables as a JSON Schema. Any value may be a string, for its unit or its variable. */
#include "pipeline/cli/describe.h"
#include "support/units.h"

static json_t *object_schema(const struct option_spec *specs);

static json_t *
number_schema(const struct option_spec *spec)
{
	/* A bare duration is in seconds. */
	double scale = spec->type == OPTION_DURATION ? (double)SECOND_NS : 1;
	json_t *schema = json_pack("{s[ss]}", "type",
				   spec->type == OPTION_DURATION ? "number" : "integer", "string");
	const uint64_t bounds[] = { spec->min, spec->max };

	for (size_t i = 0; i < (spec->max ? 2u : 1u); i++)
		json_object_set_new(
			schema, i ? "maximum" : "minimum",
			bounds[i] % (uint64_t)scale
				? json_real((double)bounds[i] / scale)
				: json_integer((json_int_t)(bounds[i] / (uint64_t)scale)));
	return schema;
}

static json_t *
choice_schema(const struct option_spec *spec)
{
	json_t *choices = json_array();

	for (const char *const *choice = spec->choices; *choice; choice++)
		json_array_append_new(choices, json_string(*choice));
	return json_pack("{s[{so}{ss}]}", "anyOf", "enum", choices, "$ref", "#/$defs/variable");
}

static json_t *
value_schema(const struct option_spec *spec)
{
	switch (spec->type) {
	case OPTION_COUNT:
	case OPTION_SIZE:
	case OPTION_DURATION:
	case OPTION_RATE:
		return number_schema(spec);
	case OPTION_CHOICE:
		return choice_schema(spec);
	case OPTION_FRACTION:
		return json_pack("{s[ss]sisi}", "type", "number", "string", "minimum", 0, "maximum",
				 1);
	case OPTION_FLAG:
		return json_pack("{s[ss]}", "type", "boolean", "string");
	case OPTION_OUTPUT_FIFOS:
		return json_pack("{sss{ss}sisi}", "type", "array", "items", "type", "string",
				 "minItems", 1, "maxItems", (int)PLAN_BRANCHES_MAX);
	case OPTION_TEXTS:
		return json_pack("{s[ss]s{ss}si}", "type", "array", "string", "items", "type",
				 "string", "minItems", 1);
	case OPTION_COMMAND:
		return json_pack("{sss{ss}si}", "type", "array", "items", "type", "string",
				 "minItems", 1);
	case OPTION_OBJECT:
		return spec->members ? object_schema(spec->members)
				     : json_pack("{ss}", "type", "object");
	case OPTION_ARRAY:
		return json_pack("{sssi}", "type", "array", "minItems", 1);
	case OPTION_ANY:
		return json_object();
	default:
		return json_pack("{ss}", "type", "string");
	}
}

static json_t *
object_schema(const struct option_spec *specs)
{
	json_t *properties = json_object();
	json_t *required = json_array();

	for (const struct option_spec *spec = specs; spec->name; spec++) {
		json_t *value = value_schema(spec);

		json_object_set_new(value, "description", json_string(spec->help));
		if (spec->fallback)
			json_object_set_new(value, "default", json_string(spec->fallback));
		if (spec->required)
			json_array_append_new(required, json_string(spec->name));
		json_object_set_new(properties, spec->name, value);
	}
	json_object_set_new(properties, "comment", json_true());
	return json_pack("{sssososb}", "type", "object", "properties", properties, "required",
			 required, "additionalProperties", false);
}

static json_t *
property(const json_t *schema, const char *name)
{
	return json_object_get(json_object_get(schema, "properties"), name);
}

static json_t *
reference(const char *name)
{
	return json_pack("{ss+}", "$ref", "#/$defs/", name);
}

static json_t *
stage_schema(const struct catalogue *catalogue)
{
	json_t *stages = json_array();

	for (unsigned i = 0; i < catalogue->count; i++) {
		const struct stage_type *type = catalogue->types[i];
		json_t *stage = json_pack("{ssss}", "title", type->name, "description", type->help);

		json_object_update_new(stage, object_schema(type->options));
		json_object_set_new(json_object_get(stage, "properties"), "type",
				    json_pack("{ss}", "const", type->name));
		json_array_append_new(json_object_get(stage, "required"), json_string("type"));
		json_array_append_new(stages, stage);
	}
	return json_pack("{so}", "oneOf", stages);
}

json_t *
describe_schema(const struct catalogue *catalogue)
{
	json_t *file =
		json_pack("{ssss}", "$schema", "https://json-schema.org/draft/2020-12/schema",
			  "title", "A Weft pipeline file");
	json_t *pipeline = object_schema(plan_pipeline_options);

	json_object_update_new(file, object_schema(plan_file_options));
	json_object_set_new(json_object_get(file, "properties"), "$schema", json_true());
	json_object_set_new(property(file, "links"), "properties",
			    json_pack("{sb}", "comment", true));
	json_object_set_new(property(file, "links"), "additionalProperties", reference("link"));
	json_object_set_new(property(file, "pipelines"), "items", reference("pipeline"));
	json_object_set_new(property(pipeline, "stages"), "items", reference("stage"));
	json_object_set_new(file, "$defs",
			    json_pack("{s{ssss}sososo}", "variable", "type", "string", "pattern",
				      "^$|\\$\\{", "link", object_schema(plan_link_options()),
				      "pipeline", pipeline, "stage", stage_schema(catalogue)));
	return file;
}
