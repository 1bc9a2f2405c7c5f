/* The writer's side of one stream through one FIFO. */
#ifndef PIPELINE_FIFO_FIFO_WRITER_H
#define PIPELINE_FIFO_FIFO_WRITER_H

#include "pipeline/fifo/named_fifo.h"

/* A writer must stay allocated until both completions of its `fifo_stream` have come. */
struct fifo_writer {
	struct fifo_stream fifo_stream;
	struct named_fifo *named_fifo;
	uint32_t piece_bytes;
	uint32_t cut_bytes; /* how much of the message that was refused is already in the FIFO */
	uint64_t messages; /* that are all in; counted only for receipts */
	bool open_sent;
	bool drops_owed;
	bool ended;
	bool end_sent;
};

/*
 * Starts a zeroed writer. With `all_or_none` it cuts only a message that is longer than the FIFO.
 */
void fifo_writer_open(struct fifo_writer *fifo_writer, struct named_fifo *named_fifo,
		      const struct origin *origin, bool all_or_none);

/* Returns how many there was room for. As on a stream, the rest must be offered again. */
unsigned fifo_writer_put(struct fifo_writer *fifo_writer, const struct message *messages,
			 unsigned count);

/* Whether a message that has just been refused may be left out without waiting or harm. */
static inline bool
fifo_writer_may_skip(const struct fifo_writer *fifo_writer)
{
	return fifo_writer->cut_bytes == 0;
}

void fifo_writer_set_drops(struct fifo_writer *fifo_writer, struct drops drops);

/* `failure` is NULL if the stream is complete. Does nothing a second time. */
void fifo_writer_end(struct fifo_writer *fifo_writer, const char *failure);

/* Puts in the records that are owed. Returns whether the reader now knows all that it should. */
bool fifo_writer_catch_up(struct fifo_writer *fifo_writer);

#endif
