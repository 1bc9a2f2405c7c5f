#include "pipeline/file/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "pipeline/file/pcap_file.h"

#define TORN_SUFFIX ".torn"
#define PREVIOUS_SUFFIX ".previous"
#define UNFINISHED_SUFFIX ".unfinished"

/* logrotate may take a moment to create a file that this user could not. */
#define REOPEN_TRIES 100
#define REOPEN_EVERY_US 20000

static PRINTF_LIKE(2) void note(const struct destination *destination, const char *format, ...)
{
	struct error_text line;
	va_list arguments;

	va_start(arguments, format);
	error_text_vset(&line, format, arguments);
	va_end(arguments);
	destination->note(destination->note_context, line.text);
}

/* Whether the file gets its name before all of it is written. */
static bool
publishes_early(const struct destination_options *options)
{
	return options->has_several_senders || options->stream_format.wants_receipts;
}

/* Moves the last bytes of the file to the end of PATH.torn. */
static int
set_aside(struct destination *destination, uint64_t bytes, struct error_text *problem)
{
	struct output *output = &destination->output;
	char path[OUTPUT_PATH_BYTES];
	struct output torn;

	snprintf(path, sizeof(path), "%s" TORN_SUFFIX, output->name);
	if (output_open(&torn, path, OUTPUT_APPEND, output->opened.st_mode & DEFFILEMODE, problem))
		return -1;
	if (output_copy_end(output, bytes, &torn, problem) || output_commit(&torn, problem)) {
		output_abandon(&torn, problem);
		return -1;
	}
	if (!output_take_back(output, bytes))
		return error_text_set(problem, "it ends within a message, which cannot be cut off");
	note(destination, "%s ended within a message; those %" PRIu64 " bytes are now in %s",
	     output->name, bytes, path);
	return 0;
}

/* Leaves the position at the end of the file. */
static off_t
count_whole_bytes(const struct destination *destination, struct error_text *problem)
{
	const struct output *output = &destination->output;
	int fd = fcntl(output->fd, F_DUPFD_CLOEXEC, 0);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "rb");

	if (!file) {
		error_text_set(problem, "cannot read its end: %s",
			       strerror(errno == EINVAL ? EACCES : errno));
		if (fd >= 0)
			close(fd);
		return -1;
	}

	off_t bytes = format_whole_bytes(destination->options->format,
					 destination->options->stream_format.link_type, file,
					 output->opened.st_size, problem);

	fclose(file);
	lseek(output->fd, output->opened.st_size, SEEK_SET);
	return bytes;
}

static int
reach_boundary(struct destination *destination, struct error_text *problem)
{
	const struct destination_options *options = destination->options;
	off_t file_bytes = destination->output.opened.st_size;
	off_t whole_bytes = count_whole_bytes(destination, problem);

	if (whole_bytes < 0 || whole_bytes == file_bytes)
		return whole_bytes < 0 ? -1 : 0;
	/* In a collector's file a crash has left it. In any other it may be the user's own. */
	if (options->has_several_senders || options->stream_format.retried ||
	    destination->marker[0])
		return set_aside(destination, (uint64_t)(file_bytes - whole_bytes), problem);
	if (options->format == FORMAT_LINES)
		return output_write(&destination->output, "\n", 1, problem);
	return error_text_set(problem, "it ends within a message; its first %jd bytes are whole",
			      (intmax_t)whole_bytes);
}

/* Writes what a new file starts with, or checks the end of one that is added to. */
static int
begin(struct destination *destination, struct error_text *problem)
{
	const struct destination_options *options = destination->options;
	struct output *output = &destination->output;
	struct pcap_file_header header;
	struct error_text cause;

	output->cancelled = destination->cancelled;
	if (options->format == FORMAT_BYTES)
		return 0;
	if (output->has_path && output->opened.st_size > 0)
		return reach_boundary(destination, &cause)
			       ? error_text_set(problem, "cannot add to %s: %s", output->name,
						cause.text)
			       : 0;
	if (options->format != FORMAT_PCAP)
		return 0;
	if (pcap_file_make_header(options->stream_format.link_type, &header, problem))
		return -1;
	return output_write(output, &header, sizeof(header), problem);
}

static void
name_marker(struct destination *destination)
{
	char target[PATH_MAX] = "";

	output_follow_links(destination->options->path, target);
	snprintf(destination->marker, sizeof(destination->marker), "%s" UNFINISHED_SUFFIX, target);
}

/* Returns the policy for a file that an earlier run may not have finished, or -1. */
static int
choose_policy(const struct destination *destination, struct error_text *problem)
{
	const struct destination_options *options = destination->options;
	const struct stream_format *stream_format = &options->stream_format;

	if (options->policy != OUTPUT_REPLACE || options->format == FORMAT_BYTES ||
	    !(destination->marker[0] || stream_format->resumed))
		return (int)options->policy;
	/* Adding to the file would spoil the copy, and replacing it what its sender will resume. */
	if (!options->has_several_senders && !stream_format_is_feed(stream_format) &&
	    !stream_format->retried && !stream_format->resumed && access(options->path, F_OK) == 0)
		return error_text_set(
			problem,
			"%s holds what was confirmed to a sender that has not finished; "
			"to replace it, remove %s",
			options->path, destination->marker);
	return OUTPUT_CONTINUE;
}

static int
open_file(struct destination *destination, struct error_text *problem)
{
	const struct destination_options *options = destination->options;
	mode_t mode = options->stream_format.has_mode ? options->stream_format.mode : DEFFILEMODE;
	struct output *output = &destination->output;

	name_marker(destination);
	if (access(destination->marker, F_OK))
		destination->marker[0] = '\0';

	int policy = choose_policy(destination, problem);

	/* A file that grows will be opened again. */
	if (policy != OUTPUT_REPLACE || publishes_early(options))
		mode |= S_IRUSR | S_IWUSR;
	if (policy < 0 || output_open(output, options->path, policy, mode, problem))
		return -1;
	if (policy == OUTPUT_CONTINUE && output->has_path && !output->partial[0])
		note(destination, "adding to %s, as it may hold what an earlier run has confirmed",
		     output->name);
	else if (options->stream_format.resumed && output->has_path && output->opened.st_size == 0)
		note(destination, "%s lacks the messages that its sender has already delivered",
		     output->name);
	return 0;
}

int
destination_open(struct destination *destination, struct error_text *problem)
{
	if (open_file(destination, problem))
		return -1;
	if (begin(destination, problem) == 0)
		return 0;
	destination_abandon(destination, problem);
	return -1;
}

/*
 * What is not settled moves along, as the old file may already have been read to its end and be
 * about to be removed.
 */
static int
reopen(struct destination *destination, struct error_text *problem)
{
	struct output *output = &destination->output;
	uint64_t bytes = destination->unsettled_bytes;
	struct output old = *output;

	for (unsigned tries = 1; output_open(output, old.name, OUTPUT_APPEND,
					     old.opened.st_mode & ACCESSPERMS, problem);
	     tries++) {
		*output = old;
		if (tries == REOPEN_TRIES)
			return -1;
		usleep(REOPEN_EVERY_US);
	}
	problem->text[0] = '\0';
	note(destination, "%s was moved or removed; later messages go to a new one", old.name);
	destination->unsettled_bytes = 0;

	int result = begin(destination, problem);
	uint64_t before = output->written_bytes;

	if (!result)
		result = output_copy_end(&old, bytes, output, problem);
	destination->unsettled_bytes = output->written_bytes - before;
	output_take_back(&old, bytes);
	if (!result)
		result = output_sync(&old, false, problem);
	close(old.fd);
	return result;
}

int
destination_follow(struct destination *destination, struct error_text *problem)
{
	struct output *output = &destination->output;

	while (!output_has_its_name(output)) {
		/* Only a log is of use without its start. */
		if (output->partial[0] || destination->options->policy == OUTPUT_REPLACE)
			return output_explain_lost_name(output, problem);
		if (reopen(destination, problem))
			return -1;
	}
	return 0;
}

int
destination_write(struct destination *destination, const void *data, size_t length,
		  bool ends_message, struct error_text *problem)
{
	struct output *output = &destination->output;

	if (destination_follow(destination, problem))
		return -1;

	uint64_t before = output->written_bytes;
	int result = output_write(output, data, length, problem);

	destination->has_messages = true;
	destination->unsettled_bytes += output->written_bytes - before;
	if (result || destination_follow(destination, problem))
		return -1;
	if (ends_message)
		destination->unsettled_bytes = 0;
	return 0;
}

/* It may be the last good copy, if the producer has failed twice. Returns 0, or -1 with errno. */
static int
make_way(const struct destination *destination, const char *previous)
{
	char numbered[OUTPUT_PATH_BYTES + sizeof(".4294967295")];
	struct stat status;
	unsigned number = 0;

	if (lstat(previous, &status))
		return errno == ENOENT ? 0 : -1;
	do
		snprintf(numbered, sizeof(numbered), "%s.%u", previous, ++number);
	while (lstat(numbered, &status) == 0);
	if (rename(previous, numbered))
		return -1;
	note(destination, "the earlier %s is now %s", previous, numbered);
	return 0;
}

/* A link leaves PATH in place meanwhile, but not every filesystem has them. */
static int
keep_previous(struct destination *destination, const char *why, struct error_text *problem)
{
	const char *target = destination->output.target;
	char previous[OUTPUT_PATH_BYTES];

	snprintf(previous, sizeof(previous), "%s" PREVIOUS_SUFFIX, target);
	if (make_way(destination, previous) || (link(target, previous) && rename(target, previous)))
		return error_text_set(problem, "cannot keep %s as %s: %s", target, previous,
				      strerror(errno));
	note(destination, "the earlier %s is kept as %s, since %s", target, previous, why);
	return 0;
}

/* Before a file with content is replaced by one that is not known to be whole. */
static int
protect_target(struct destination *destination, struct error_text *problem)
{
	const struct destination_options *options = destination->options;
	const struct output *output = &destination->output;
	struct stat status;

	if (!output->partial[0] || lstat(output->target, &status) || !S_ISREG(status.st_mode) ||
	    status.st_size == 0)
		return 0;
	if (options->stream_format.unvouched && !destination->has_messages)
		return error_text_set(
			problem,
			"will not replace %s with an empty stream, whose producer may "
			"have failed",
			output->name);
	if (options->stream_format.unvouched)
		return keep_previous(destination,
				     "the sender cannot tell whether its producer finished",
				     problem);
	if (publishes_early(options))
		return keep_previous(destination, "the new one may not be complete yet", problem);
	if (destination->marker[0])
		return keep_previous(destination, "its senders had not finished", problem);
	return 0;
}

/* The marker tells a later run not to replace the file. The rename's sync covers it too. */
static int
mark_unfinished(struct destination *destination, struct error_text *problem)
{
	const struct destination_options *options = destination->options;

	if (!publishes_early(options) || options->policy == OUTPUT_APPEND ||
	    !destination->output.has_path || destination->marker[0])
		return 0;
	name_marker(destination);

	int fd = open(destination->marker, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);

	if (fd >= 0)
		close(fd);
	else if (errno != EEXIST)
		return error_text_set(problem, "cannot write %s: %s", destination->marker,
				      strerror(errno));
	return 0;
}

int
destination_sync(struct destination *destination, bool publish, struct error_text *problem)
{
	struct output *output = &destination->output;

	/* First the data, so that a full disk shows before any name has changed. */
	if (destination_follow(destination, problem) || output_sync(output, false, problem))
		return -1;
	if (!publish)
		return 0;
	if (protect_target(destination, problem) || mark_unfinished(destination, problem) ||
	    output_drain(output, problem))
		return -1;
	return output->named_on_disk ? 0 : output_sync(output, true, problem);
}

static void
close_output(struct output *output)
{
	if (output->fd >= 0)
		close(output->fd);
	output->fd = -1;
}

int
destination_commit(struct destination *destination, struct error_text *problem)
{
	if (destination_sync(destination, true, problem))
		return -1;
	close_output(&destination->output);
	if (destination->marker[0])
		unlink(destination->marker);
	return 0;
}

bool
destination_has_published(const struct destination *destination)
{
	return !destination->output.partial[0] && destination->output.written_bytes > 0;
}

void
destination_suspend(struct destination *destination)
{
	struct output *output = &destination->output;
	struct error_text text;

	if (!output->partial[0]) {
		close_output(output);
		return;
	}
	error_text_set(&text, "%s is incomplete", output->name);
	destination_abandon(destination, &text);
	note(destination, "%s", text.text);
}

void
destination_abandon(struct destination *destination, struct error_text *problem)
{
	struct output *output = &destination->output;

	/* Whoever reads the file or adds to it must not find a part of a message there. */
	if (output->has_path &&
	    (!output->partial[0] || destination->options->format != FORMAT_BYTES))
		output_take_back(output, destination->unsettled_bytes);
	if (!destination->has_messages && output->partial[0])
		output->written_bytes = 0;
	output_abandon(output, problem);
}
