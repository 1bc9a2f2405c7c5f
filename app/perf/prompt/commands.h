/* What the prompt's commands do. */
#ifndef PERF_COMMANDS_H
#define PERF_COMMANDS_H

#include "app/perf/prompt/session.h"

#define COMMAND_WORDS_MAX 4

typedef bool command_action(struct session *session, const char *const *words,
			    struct error_text *error);

struct command {
	/* In rte_cmdline's notation: "a#b" is either word. One in capitals stands for any. */
	const char *words[COMMAND_WORDS_MAX];
	const char *help;
	command_action *run;
};

/* The list ends with a command that has no words. */
extern const struct command commands[];

/* "set fwd a|b: help", with the help at `column` or later. */
void command_describe(const struct command *command, int column, char *text, size_t capacity);

/* Says that a line is no command, and which one is nearest. */
void command_suggest(const char *line, struct error_text *error);

/* In show.c */
command_action show_port_info, show_port_summary, show_forward_stats, show_port_stats,
	show_port_xstats, clear_port_stats, clear_port_xstats, show_endpoints, show_latency;

#endif
