/* The writer's side of one stream through one FIFO. */
#ifndef PIPELINE_FIFO_FIFO_WRITER_H
#define PIPELINE_FIFO_FIFO_WRITER_H

#include "pipeline/fifo/named_fifo.h"

/* It must stay until both completions of its crossing have come. */
struct passage {
	struct crossing crossing;
	struct channel *channel;
	uint32_t piece_bytes;
	uint32_t cut_bytes; /* how much of the message that was refused is already in the FIFO */
	uint64_t messages; /* that are all in; counted only for receipts */
	bool open_sent;
	bool drops_owed;
	bool ended;
	bool end_sent;
};

/* On a zeroed one. With `all_or_none` only a message that is longer than the FIFO is cut. */
void passage_open(struct passage *passage, struct channel *channel, const struct origin *origin,
		  bool all_or_none);

/* Returns how many there was room for. As on a stream, the rest must be offered again. */
unsigned passage_put(struct passage *passage, const struct message *messages, unsigned count);

/* Whether a message that has just been refused may be left out without waiting or harm. */
static inline bool
passage_may_skip(const struct passage *passage)
{
	return passage->cut_bytes == 0;
}

void passage_set_drops(struct passage *passage, struct drops drops);

/* `failure` is NULL if the stream is complete. Does nothing a second time. */
void passage_end(struct passage *passage, const char *failure);

/* Puts in the records that are owed. Returns whether the reader now knows all that it should. */
bool passage_catch_up(struct passage *passage);

#endif
