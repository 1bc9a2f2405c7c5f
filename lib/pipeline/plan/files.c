/* Checks the files that a plan names, without opening any. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <weft_eal.h>

#include "pipeline/file/output.h"
#include "pipeline/file/standard_fds.h"
#include "pipeline/plan/plan.h"

struct file_use {
	const char *name;
	struct json_path path;
	bool written;
	/* A file that exists is known by its inode, any other by its directory's and its name. */
	bool identified;
	struct stat status;
	char new_name[NAME_MAX + 1];
};

static bool
is_standard(const struct file_use *use)
{
	return strcmp(use->name, "-") == 0;
}

static void
identify(struct file_use *use)
{
	char target[PATH_MAX];
	char directory[PATH_MAX];

	if (is_standard(use)) {
		int fd = use->written ? STDOUT_FILENO : STDIN_FILENO;

		use->identified = standard_fd_is_usable(fd) && fstat(fd, &use->status) == 0;
	} else if (stat(use->name, &use->status) == 0) {
		use->identified = true;
	} else if (output_follow_links(use->name, target) == 0) {
		output_directory(target, directory);
		use->identified = stat(directory, &use->status) == 0;
		snprintf(use->new_name, sizeof(use->new_name), "%s", basename(target));
	}
}

static bool
overlap(const struct file_use *one, const struct file_use *other)
{
	if (is_standard(one) && is_standard(other) && one->written == other->written)
		return true;
	if (!one->identified || !other->identified || one->status.st_dev != other->status.st_dev ||
	    one->status.st_ino != other->status.st_ino ||
	    strcmp(one->new_name, other->new_name) != 0)
		return false;
	/* A pipe may join two pipelines, but two readers would each get a part of it. */
	if (S_ISFIFO(one->status.st_mode) || S_ISSOCK(one->status.st_mode))
		return one->written == other->written;
	return !S_ISCHR(one->status.st_mode) && (one->written || other->written);
}

/* Returns how many there are, and fills `uses` unless it is NULL. */
static size_t
list_uses(const struct plan *plan, struct file_use *uses)
{
	size_t count = 0;

	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));)
		for (const struct option_spec *spec = stage->type->options; spec->name; spec++) {
			if (spec->type != OPTION_INPUT_PATH && spec->type != OPTION_OUTPUT_PATH)
				continue;
			if (uses)
				uses[count] = (struct file_use){
					.name = option_text(spec, stage->options),
					.path = json_path_key(stage->path, spec->name),
					.written = spec->type == OPTION_OUTPUT_PATH,
				};
			count++;
		}
	for (const struct plan_link *link = plan->links; link < plan->links + plan->link_count;
	     link++)
		for (int spare = 0; spare < 2; spare++) {
			const char *name =
				spare ? link->options.spare_key_file : link->options.key_file;

			if (name && uses)
				uses[count] = (struct file_use){
					name, json_path_key(link->path,
							    spare ? "spare_key_file" : "key_file")
				};
			count += name != NULL;
		}
	return count;
}

int
plan_check_overlap(const struct plan *plan, const char *pipeline_path, const char *report_path,
		   struct error_text *problem)
{
	struct file_use *uses = calloc(list_uses(plan, NULL) + 2, sizeof(*uses));
	struct stat status;
	int result = 0;

	if (!uses)
		return error_text_set(problem, "out of memory");

	size_t count = list_uses(plan, uses);

	if (stat(pipeline_path, &status) == 0 && S_ISREG(status.st_mode))
		uses[count++] = (struct file_use){ pipeline_path, { "the pipeline file" } };
	if (report_path)
		uses[count++] = (struct file_use){ report_path, { "--report" }, .written = true };
	for (size_t i = 0; i < count && result == 0; i++) {
		identify(&uses[i]);
		for (size_t j = 0; j < i && result == 0; j++)
			if (overlap(&uses[i], &uses[j]))
				result = problem_at(
					problem, uses[i].path,
					"\"%s\" is the same file as the %s at %s; expected another",
					uses[i].name, uses[j].written ? "output" : "input",
					uses[j].path.text);
	}
	free(uses);
	return result;
}

static int
check_input(const char *name, struct error_text *problem)
{
	struct stat status;
	bool standard = strcmp(name, "-") == 0;

	if (standard && !standard_fd_is_usable(STDIN_FILENO))
		return error_text_set(problem, "cannot read standard input: %s", strerror(EBADF));
	if (standard ? fstat(STDIN_FILENO, &status) : stat(name, &status) || eaccess(name, R_OK))
		return error_text_set(problem, "cannot read %s: %s", name, strerror(errno));
	if (S_ISDIR(status.st_mode))
		return error_text_set(problem, "cannot read %s: %s", name, strerror(EISDIR));
	return 0;
}

int
plan_check_keys(const struct plan *plan, void (*log)(void *context, const char *line),
		void *context, struct error_text *problem)
{
	for (const struct plan_link *link = plan->links; link < plan->links + plan->link_count;
	     link++)
		for (int spare = 0; spare < 2; spare++) {
			const char *path =
				spare ? link->options.spare_key_file : link->options.key_file;
			int result = path ? weft_key_check(path) : 0;
			struct error_text warning;

			if (result < 0)
				return problem_at(problem,
						  json_path_key(link->path, spare ? "spare_key_file"
										  : "key_file"),
						  "%s", weft_last_error());
			if (result > 0) {
				error_text_set(
					&warning,
					"warning: other users can read or change the key file "
					"%s; chmod 600 it",
					path);
				log(context, warning.text);
			}
		}
	return 0;
}

int
plan_check_access(const struct plan *plan, struct error_text *problem)
{
	struct error_text cause;

	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));)
		for (const struct option_spec *spec = stage->type->options; spec->name; spec++)
			if ((spec->type == OPTION_INPUT_PATH &&
			     check_input(option_text(spec, stage->options), &cause)) ||
			    (spec->type == OPTION_OUTPUT_PATH &&
			     output_check(option_text(spec, stage->options),
					  stage->appends ? OUTPUT_APPEND : OUTPUT_REPLACE, &cause)))
				return problem_at(problem, json_path_key(stage->path, spec->name),
						  "%s", cause.text);
	return 0;
}
