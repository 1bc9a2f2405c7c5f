/* What the prompt's commands do. */
#ifndef PERF_COMMANDS_H
#define PERF_COMMANDS_H

#include "counters.h"
#include "site.h"

#define COMMAND_WORDS_MAX 4

/* Where `clear port` and `show port stats` last left a port's figures. */
struct port_marks {
	struct reading cleared;
	struct counters stats_cleared;
	struct counters xstats_cleared[1 + WORKERS_MAX]; /* the link's, then each worker's */
	uint64_t shown_ns;
	uint64_t shown_packets[2]; /* received and sent */
	struct tally shown_tally;
};

struct session {
	struct site *site;
	struct settings wanted; /* as it was set, and not completed */
	bool started; /* a client's test, which has not been finished */
	uint64_t started_ns;
	bool quitting;
	int status;
	struct end_record records[ROLES];
	struct port_marks marks[ROLES];
};

typedef bool command_action(struct session *session, const char *const *words,
			    struct complaint *complaint);

struct command {
	/* In rte_cmdline's notation: "a#b" is either word. One in capitals stands for any. */
	const char *words[COMMAND_WORDS_MAX];
	const char *help;
	command_action *run;
};

/* It ends with one that has no words. */
extern const struct command commands[];

/* "set fwd a|b: help", with the help at `column` or later. */
void command_describe(const struct command *command, int column, char *text, size_t capacity);

bool session_start(struct session *session, struct complaint *complaint);

/* Prints the result or the failure of a test that was started. */
void session_stop(struct session *session);

/* Until the time is up, a signal comes or a test that was started ends. */
void session_sleep(struct session *session, uint64_t duration_ns);

/* In show.c */
command_action show_port_info, show_port_stats, show_port_xstats, clear_port_stats,
	clear_port_xstats, show_endpoints, show_latency;

#endif
