#include "app/perf/prompt/commands.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "support/edit_distance.h"

#define HELP_COLUMN 32
#define SEGMENT_DIGITS_MAX 10

static bool
is_listener(const struct session *session)
{
	return session->host->settings->part == PART_LISTEN;
}

/* Starting and stopping */

static bool
start(struct session *session, const char *const *words, struct error_text *error)
{
	(void)words;
	if (is_listener(session)) {
		session->host->roles[ROLE_SERVER].stop_flags.stopped = false;
		session_notice(session, "Serving clients", NULL);
		return true;
	}
	if (session->started && controller_test_running(session->host))
		return reject(error, "already started");
	session_stop(session);
	return session_start(session, error);
}

static bool
start_with_bursts(struct session *session, const char *const *words, struct error_text *error)
{
	if (words[2][strspn(words[2], "0123456789")])
		return reject(error, "expected a number of bursts, not '%s'", words[2]);
	return start(session, words, error);
}

static bool
stop(struct session *session, const char *const *words, struct error_text *error)
{
	(void)words;
	(void)error;
	if (is_listener(session)) {
		session->host->roles[ROLE_SERVER].stop_flags.stopped = true;
		while (controller_test_running(session->host))
			controller_pause();
		session_notice(session, "Refusing clients", NULL);
	} else if (session->started) {
		session_stop(session);
	} else {
		session_notice(session, "Not started", NULL);
	}
	return true;
}

static bool
quit(struct session *session, const char *const *words, struct error_text *error)
{
	(void)words;
	(void)error;
	session->quitting = true;
	return true;
}

static bool
sleep_for(struct session *session, const char *const *words, struct error_text *error)
{
	struct settings parsed = session->wanted;

	if (!settings_set(&parsed, "time", words[1], error))
		return false;
	session_sleep(session, parsed.time_ns);
	return true;
}

/* Settings */

/* Restarts a running test with the new settings. Its counters go on. */
static bool
apply_settings(struct session *session, const struct settings *wanted, struct error_text *error)
{
	struct settings complete = *wanted;

	if (is_listener(session))
		return reject(error, "the client chooses the test");
	if (wanted->sweep.count > 1)
		return reject(error, "the prompt takes one size at a time");
	if (!settings_complete(&complete, error))
		return false;
	session->wanted = *wanted;
	return !session->started || session_restart(session, error);
}

static bool
set_value(struct session *session, const char *const *words, struct error_text *error)
{
	struct settings wanted = session->wanted;

	return settings_set(&wanted, words[1], words[2], error) &&
	       apply_settings(session, &wanted, error);
}

/* For testpmd the lengths are those of one packet's segments. */
static bool
set_segments(struct session *session, const char *const *words, struct error_text *error)
{
	char size[sizeof("18446744073709551615")];
	uint64_t total_bytes = 0;

	for (const char *at = words[2];; at++) {
		size_t digits = strspn(at, "0123456789");

		if (digits == 0 || digits > SEGMENT_DIGITS_MAX || (at[digits] && at[digits] != ','))
			return reject(error, "expected lengths such as 64 or 64,1000, not '%s'",
				      words[2]);
		total_bytes += strtoull(at, NULL, 10);
		at += digits;
		if (!*at)
			break;
	}
	snprintf(size, sizeof(size), "%" PRIu64, total_bytes);
	return set_value(session, (const char *const[]){ "set", "size", size }, error);
}

/* The modes of `set fwd`. `show config` gives a test the first name that fits it. */
static const struct forwarding {
	const char *name;
	enum mode mode;
	enum direction direction;
} forwardings[] = {
	{ "txonly", MODE_STREAM, TO_SERVER },
	{ "rxonly", MODE_STREAM, TO_CLIENT },
	{ "bidir", MODE_STREAM, BOTH_WAYS },
	{ "stream", MODE_STREAM, TO_SERVER },
	{ "pingpong", MODE_PINGPONG, TO_SERVER },
	{ "rpc", MODE_RPC, TO_SERVER },
	{ "echo", MODE_RPC, TO_CLIENT },
	{ "echo", MODE_PINGPONG, TO_CLIENT },
	{ NULL },
};

static bool
set_forwarding(struct session *session, const char *const *words, struct error_text *error)
{
	const struct forwarding *forwarding = forwardings;
	struct settings wanted = session->wanted;

	while (forwarding->name && strcmp(forwarding->name, words[2]) != 0)
		forwarding++;
	if (!forwarding->name)
		return reject(
			error,
			"expected txonly, rxonly, bidir, echo, stream, pingpong or rpc, not '%s'",
			words[2]);
	wanted.mode = forwarding->mode;
	wanted.direction = forwarding->direction;
	if (wanted.mode == MODE_PINGPONG)
		wanted.window = 0;
	return apply_settings(session, &wanted, error);
}

static void
print_test(const struct settings *test)
{
	const struct forwarding *forwarding = forwardings;

	while (forwarding->mode != test->mode || forwarding->direction != test->direction)
		forwarding++;
	printf("  fwd:       %s (%s)\n", forwarding->name, mode_names[test->mode]);
	if (test->mix.count > 1)
		printf("  size:      a mix of %u, with a mean of %.1f\n", test->mix.count,
		       mix_mean_bytes(&test->mix));
	else
		printf("  size:      %u\n", test->size_bytes);
	printf("  burst:     %u\n", test->burst);
	printf("  loss:      %g%%\n", test->loss * 100);
	if (test->rate > 0)
		printf("  rate:      %.9g messages/s\n", test->rate);
	else
		puts("  rate:      no limit");
	if (test->window)
		printf("  window:    %u\n", test->window);
	else
		puts("  window:    no limit");
	printf("  endpoints: %u\n", test->endpoints);
	printf("  send:      %s\n", send_names[test->send]);
	printf("  priority:  %s\n", priority_names[test->priority]);
}

static bool
show_config(struct session *session, const char *const *words, struct error_text *error)
{
	struct host *host = session->host;
	struct settings complete = session->wanted;
	struct settings test;
	const char *state = controller_test_running(host) ? "running" : "stopped";

	(void)words;
	if (is_listener(session) && !controller_test_running(host) &&
	    !host->roles[ROLE_SERVER].stop_flags.stopped)
		state = "waiting for a client";
	printf("  state:     %s\n", state);
	printf("  link:      %s\n", settings_link_name(host->settings));
	printf("  listener:  %s\n", address_format(host->listener.host, host->listener.port).text);
	printf("  workers:   %u\n", host_main_role(host)->lcore_count);
	if (is_listener(session))
		return true;
	if (!settings_complete(&complete, error))
		return false;
	settings_step(&complete, 0, &test);
	print_test(&test);
	return true;
}

/* The list */

void
command_describe(const struct command *command, int column, char *text, size_t capacity)
{
	char syntax[128] = "";

	for (unsigned i = 0; i < COMMAND_WORDS_MAX && command->words[i]; i++)
		snprintf(syntax + strlen(syntax), sizeof(syntax) - strlen(syntax), "%s%s",
			 i ? " " : "", command->words[i]);
	for (char *at = syntax; (at = strchr(at, '#'));)
		*at = '|';
	snprintf(text, capacity, "%s:%*s %s", syntax, MAX(column - (int)strlen(syntax), 0), "",
		 command->help);
}

/* Appends the nearest of a word's choices. A placeholder takes a number as typed. */
static void
append_nearest(struct error_text *text, const char *word, const char *typed)
{
	char choices[128], *rest = choices;
	const char *best = NULL;

	snprintf(choices, sizeof(choices), "%s", word);
	for (const char *choice; (choice = strsep(&rest, "#"));)
		if (!best || (typed && edit_distance(typed, choice) < edit_distance(typed, best)))
			best = choice;
	error_text_append(text, "%s%s", *text->text ? " " : "",
			  typed && isupper((unsigned char)*word) && isdigit((unsigned char)*typed)
				  ? typed
				  : best);
}

void
command_suggest(const char *line, struct error_text *error)
{
	char copy[128], *rest = copy;
	const char *typed[COMMAND_WORDS_MAX] = { NULL };
	struct error_text given = { "" }, nearest = { "" };
	size_t least = SIZE_MAX;

	snprintf(copy, sizeof(copy), "%.*s", (int)strcspn(line, "#\r\n"), line);
	for (unsigned i = 0; (line = strtok_r(rest, " \t", &rest)); i++) {
		if (i < COMMAND_WORDS_MAX)
			typed[i] = line;
		error_text_append(&given, "%s%s", i ? " " : "", line);
	}
	for (const struct command *command = commands; command->run; command++) {
		struct error_text candidate = { "" };

		for (unsigned i = 0; i < COMMAND_WORDS_MAX && command->words[i]; i++)
			append_nearest(&candidate, command->words[i], typed[i]);

		/* Changing the verb changes the most, and a command that was only begun is near. */
		size_t distance = edit_distance(given.text, candidate.text) +
				  edit_distance(typed[0] ? typed[0] : "", command->words[0]);

		if (strncasecmp(given.text, candidate.text, strlen(given.text)) == 0)
			distance = 0;
		/* testpmd puts some verbs second, as in "port stop all". */
		if (typed[1] && !command->words[1] && strcmp(typed[1], command->words[0]) == 0)
			distance = 0;
		if (distance < least) {
			least = distance;
			nearest = candidate;
		}
	}
	error_text_set(error,
		       "'%s' is not a command; the nearest is '%s', and 'help' lists them all",
		       given.text, nearest.text);
}

static bool
help(struct session *session, const char *const *words, struct error_text *error)
{
	(void)session;
	(void)words;
	(void)error;
	for (const struct command *command = commands; command->run; command++) {
		char text[256];

		command_describe(command, HELP_COLUMN, text, sizeof(text));
		puts(text);
	}
	puts("Tab completes a word, ? lists what may follow, and the arrows go through the "
	     "history.");
	return true;
}

#define PORTS "all#0#1"

const struct command commands[] = {
	{ { "start" }, "start the test; on a listener, serve clients", start },
	{ { "start", "tx_first" }, "the same: the client always sends first", start },
	{ { "start", "tx_first", "N" }, "the same", start_with_bursts },
	{ { "stop" }, "stop it and print its result; on a listener, refuse clients", stop },
	{ { "show", "port", "info", PORTS }, "what the link is", show_port_info },
	{ { "show", "port", "summary", PORTS }, "the same, in a line for each", show_port_summary },
	{ { "show", "fwd", "stats", "all" },
	  "totals for each port, and for all",
	  show_forward_stats },
	{ { "show", "port", "stats", PORTS }, "packets, messages and rates", show_port_stats },
	{ { "show", "port", "xstats", PORTS },
	  "every counter of link, worker and device",
	  show_port_xstats },
	{ { "clear", "port", "stats", PORTS },
	  "count stats and latency from now",
	  clear_port_stats },
	{ { "clear", "fwd", "stats", "all" }, "the same", clear_port_stats },
	{ { "clear", "port", "xstats", PORTS }, "count xstats from now", clear_port_xstats },
	{ { "show", "config" }, "the settings", show_config },
	{ { "show", "config", "fwd" }, "the same", show_config },
	{ { "show", "endpoints" }, "each connection, and what holds it back", show_endpoints },
	{ { "show", "latency" }, "percentiles of the round trips", show_latency },
	{ { "set", "fwd", "txonly#rxonly#bidir#echo#stream#pingpong#rpc" },
	  "what this end does",
	  set_forwarding },
	{ { "set", "size", "BYTES" }, "of each message", set_value },
	{ { "set", "txpkts", "LENGTHS" }, "the same, as a sum such as 64,1000", set_segments },
	{ { "set", "size-file", "FILE" }, "a mix of sizes", set_value },
	{ { "set", "burst", "N" }, "most messages in one call", set_value },
	{ { "set", "loss", "FRACTION" }, "drop packets both ways", set_value },
	{ { "set", "rate", "RATE" },
	  "messages a second, or as in 1Gbit; 0 for no limit",
	  set_value },
	{ { "set", "window", "N" }, "in flight per endpoint", set_value },
	{ { "set", "endpoints", "N" }, "connections on each lcore", set_value },
	{ { "set", "send", "copy#buffered#direct" }, "the send mode", set_value },
	{ { "set", "priority", "low#high" }, "of the messages", set_value },
	{ { "sleep", "SECONDS" }, "wait, as in a file of commands", sleep_for },
	{ { "help" }, "this list", help },
	{ { "quit" }, "stop and exit", quit },
	{ { "exit" }, "the same", quit },
	{ { NULL } },
};
