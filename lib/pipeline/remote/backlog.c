#include "pipeline/remote/backlog.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "pipeline/file/reader.h"

/* The working directory, if it has room for the journal and for what a source has read ahead. */
static const char *
choose_directory(const struct journal *journal)
{
	struct statvfs space;

	return eaccess(".", W_OK | X_OK) == 0 && statvfs(".", &space) == 0 &&
			       space.f_bavail * space.f_frsize >=
				       journal_used_bytes(journal) +
					       2 * (uint64_t)READER_AHEAD_BYTES
		       ? "."
		       : "/var/tmp";
}

static enum file_format
format_for(enum content content)
{
	if (content == CONTENT_LINES)
		return FORMAT_LINES;
	return content == CONTENT_PACKETS ? FORMAT_PCAP : FORMAT_RECORDS;
}

/* The random part keeps senders apart, and others from preparing the name in a shared folder. */
static void
start(struct backlog *backlog, const char *directory, const struct stream *stream)
{
	enum file_format format = format_for(stream->origin.stream_format.content);
	char path[PATH_MAX], date[sizeof("20000101T000000Z")];
	time_t now = time(NULL);
	uint32_t random = 0;
	struct tm parts;

	strftime(date, sizeof(date), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
	while (getrandom(&random, sizeof(random), 0) < 0 && errno == EINTR)
		continue;
	snprintf(path, sizeof(path), "%s/backlog-%s-%08" PRIx32 ".%s", directory, date, random,
		 format_names[format]);

	const struct destination_options options = {
		.path = path,
		.format = format,
		.policy = OUTPUT_CONTINUE,
		.stream_format = { .has_mode = true,
				   .mode = S_IRUSR | S_IWUSR,
				   .link_type = stream->origin.stream_format.link_type },
	};

	backlog->writer = writer_start(stream->to, &options, &backlog->failure);
}

bool
backlog_take(struct backlog *backlog, const struct stream *stream, struct journal *journal)
{
	struct message messages[BATCH_MAX];
	unsigned count = journal_peek(journal, messages, BATCH_MAX);

	/* A sender that waits for receipts has its own copies. */
	if (count && !backlog->writer && !backlog->failure.text[0] &&
	    !stream->origin.stream_format.wants_receipts)
		start(backlog, choose_directory(journal), stream);
	/* Once the file has failed they are only counted, so that the source can end. */
	if (backlog->writer && !writer_poll(backlog->writer, stream->to) &&
	    !backlog->failure.text[0])
		count = writer_push(backlog->writer, stream->to, stream, messages, count,
				    &backlog->failure);
	backlog->messages += count;
	journal_advance(journal, count);
	journal_forget(journal, journal->cursor.number);
	return count > 0;
}

bool
backlog_close(struct backlog *backlog, struct stage *stage)
{
	struct writer *writer = backlog->writer;

	if (writer) {
		struct error_text failure;

		if (atomic_load(&writer->ending) == ENDING_NOT_YET)
			writer_end(writer,
				   backlog->failure.text[0] ? ENDING_INCOMPLETE : ENDING_COMPLETE);
		if (!writer_poll(writer, stage))
			return false;
		if (!writer->failure.text[0])
			stage_note(stage,
				   "%" PRIu64 " unconfirmed messages are saved in %s, for \"read\" "
				   "with the format \"%s\"",
				   backlog->messages, writer->path,
				   format_names[writer->options.format]);
		writer_finish(writer, stage, &failure);
		backlog->writer = NULL;
		if (failure.text[0])
			error_text_append(&backlog->failure, "%s%s",
					  backlog->failure.text[0] ? "; " : "", failure.text);
	}
	if (backlog->failure.text[0])
		stage_error(stage, "could not save %" PRIu64 " unconfirmed messages: %s",
			    backlog->messages, backlog->failure.text);
	return true;
}
