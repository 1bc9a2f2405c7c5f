#include "app/perf/prompt/prompt.h"

#include <ctype.h>
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmdline.h>
#include <cmdline_parse_string.h>
#include <cmdline_socket.h>

#include "app/perf/options/text_file.h"
#include "app/perf/prompt/commands.h"
#include "app/perf/run/signals.h"
#include "app/perf/run/two_hosts.h"

#define PROMPT "weft> "
#define COMMANDS_MAX 40
#define INPUT_WAIT_MS 50

/* Ctrl-L, on which rte_cmdline writes the prompt and the line again. */
#define REDISPLAY "\f"

struct words {
	cmdline_fixed_string_t word[COMMAND_WORDS_MAX];
};

/* A command as rte_cmdline wants it. */
struct entry {
	struct prompt *prompt;
	const struct command *command;
	cmdline_parse_token_string_t tokens[COMMAND_WORDS_MAX];
	char help[256];
};

struct prompt {
	struct session session;
	struct entry entries[COMMANDS_MAX];
	cmdline_parse_ctx_t context[1 + COMMANDS_MAX + 1]; /* the first takes what is no command */
	struct cmdline *checker; /* it knows only the commands, and runs none */
	struct unknown_token {
		cmdline_parse_token_hdr_t header;
		struct prompt *prompt;
	} unknown;
	struct cmdline *file_parser; /* while the file is read */
	bool refused; /* the last command failed */
	struct error_text error;
};

static void
conclude(struct prompt *prompt, struct cmdline *parser, bool ok)
{
	prompt->refused = !ok;
	if (prompt->refused && parser != prompt->file_parser)
		printf("Error: %s\n", prompt->error.text);
	fflush(stdout);
	if (prompt->session.quitting)
		cmdline_quit(parser);
}

static void
run_entry(void *parsed, struct cmdline *parser, void *data)
{
	const struct entry *entry = data;
	const struct words *typed = parsed;
	struct prompt *prompt = entry->prompt;
	const char *words[COMMAND_WORDS_MAX];

	for (unsigned i = 0; i < COMMAND_WORDS_MAX; i++)
		words[i] = typed->word[i];
	if (parser != prompt->checker)
		conclude(prompt, parser,
			 entry->command->run(&prompt->session, words, &prompt->error));
}

static int
parse_any_word(cmdline_parse_token_hdr_t *token, const char *text, void *word, unsigned capacity)
{
	cmdline_parse_token_string_t any = { .hdr = *token };

	return cmdline_token_string_ops.parse(&any.hdr, text, word, capacity);
}

/* A setting's choices are completed, but any word gets through, for the command to list them. */
static struct cmdline_token_ops *
token_ops(const char *const *words, unsigned index)
{
	static struct cmdline_token_ops choice_ops;

	if (strcmp(words[0], "set") != 0 || !strchr(words[index], '#'))
		return &cmdline_token_string_ops;
	choice_ops = cmdline_token_string_ops;
	choice_ops.parse = parse_any_word;
	return &choice_ops;
}

static cmdline_parse_inst_t *
allocate_instruction(void)
{
	cmdline_parse_inst_t *instruction =
		calloc(1, sizeof(*instruction) + (COMMAND_WORDS_MAX + 1) * sizeof(void *));

	if (!instruction)
		errx(STATUS_FAILED, "out of memory");
	return instruction;
}

static cmdline_parse_inst_t *
make_instruction(struct entry *entry)
{
	const char *const *words = entry->command->words;
	cmdline_parse_inst_t *instruction = allocate_instruction();

	command_describe(entry->command, 0, entry->help, sizeof(entry->help));
	instruction->f = run_entry;
	instruction->data = entry;
	instruction->help_str = entry->help;
	for (unsigned i = 0; i < COMMAND_WORDS_MAX && words[i]; i++) {
		entry->tokens[i] = (cmdline_parse_token_string_t){
			.hdr = { token_ops(words, i), i * sizeof(cmdline_fixed_string_t) },
			.string_data = { isupper((unsigned char)*words[i]) ? NULL : words[i] },
		};
		instruction->tokens[i] = &entry->tokens[i].hdr;
	}
	return instruction;
}

/* What is no command. rte_cmdline would only say "Command not found". */

static int
parse_unknown(cmdline_parse_token_hdr_t *token, const char *text, void *result, unsigned capacity)
{
	struct prompt *prompt = ((struct unknown_token *)token)->prompt;

	(void)capacity;
	/* Completion gives no place for a result. */
	if (!result || cmdline_parse(prompt->checker, text) >= 0)
		return -1;
	command_suggest(text, &prompt->error);
	return (int)strcspn(text, "#\r\n");
}

/* One choice, which cannot be had, keeps the instruction out of what "?" lists. */
static int
count_choices(cmdline_parse_token_hdr_t *token)
{
	(void)token;
	return 1;
}

static int
get_no_choice(cmdline_parse_token_hdr_t *token, int index, char *text, unsigned capacity)
{
	(void)token, (void)index, (void)text, (void)capacity;
	return -1;
}

static void
refuse_unknown(void *parsed, struct cmdline *parser, void *prompt)
{
	(void)parsed;
	conclude(prompt, parser, false);
}

static void
catch_unknown(struct prompt *prompt)
{
	static struct cmdline_token_ops ops = { parse_unknown, count_choices, get_no_choice };
	cmdline_parse_inst_t *instruction = allocate_instruction();

	prompt->unknown = (struct unknown_token){ { &ops }, prompt };
	instruction->f = refuse_unknown;
	instruction->data = prompt;
	instruction->tokens[0] = &prompt->unknown.header;
	prompt->context[0] = instruction;
	prompt->checker = cmdline_new(prompt->context + 1, "", -1, -1);
	if (!prompt->checker)
		errx(STATUS_FAILED, "out of memory");
}

/* The file */

static bool
run_line(void *context, char *line, struct error_text *error)
{
	struct prompt *prompt = context;
	char *terminated;

	if (prompt->session.quitting || signals_interrupted())
		return true;
	if (asprintf(&terminated, "%s\n", line) < 0)
		return reject(error, "out of memory");
	prompt->refused = false;
	cmdline_parse(prompt->file_parser, terminated);
	free(terminated);
	return !prompt->refused || reject(error, "%s", prompt->error.text);
}

static bool
run_file(struct prompt *prompt, const char *path)
{
	struct error_text error;

	prompt->file_parser = cmdline_new(prompt->context, "", -1, -1);
	if (!prompt->file_parser)
		errx(STATUS_FAILED, "out of memory");

	bool ok = text_file_read(path, run_line, prompt, &error);

	cmdline_free(prompt->file_parser);
	prompt->file_parser = NULL;
	if (!ok)
		warnx("%s", error.text);
	return ok;
}

/* A program that reads JSON or CSV gets nothing else: what commands print joins standard error. */
static FILE *
open_results(const struct settings *settings)
{
	if (settings->interactive || settings->format == FORMAT_TABLE)
		return stdout;

	FILE *results = fdopen(dup(STDOUT_FILENO), "w");

	if (!results || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		err(STATUS_FAILED, "cannot write the result");
	return results;
}

/* As dpdk-testpmd does without -i, starts the test by itself, unless the file has started one. */
static void
run_unattended(struct session *session)
{
	struct error_text error;

	if (session->ever_started && !session->started)
		return;
	if (session->host->settings->part == PART_LISTEN)
		session_sleep(session, UINT64_MAX);
	else if (session->started || session_start(session, &error))
		session_sleep(session, session->wanted.time_ns);
	else
		warnx("%s", error.text);
}

/* The terminal. cmdline_interact() would sleep through a signal, and through the end of a test. */

/* Passes a key to the terminal, if one comes soon. Returns false at the end of the input. */
static bool
take_input(struct cmdline *terminal)
{
	struct pollfd input = { STDIN_FILENO, POLLIN };
	char key;

	if (poll(&input, 1, INPUT_WAIT_MS) <= 0)
		return true;
	if (read(STDIN_FILENO, &key, 1) == 1)
		return cmdline_in(terminal, &key, 1) >= 0;
	/* A last line may lack its newline. */
	cmdline_in(terminal, "\n", 1);
	return false;
}

static void
interact(struct prompt *prompt)
{
	struct session *session = &prompt->session;
	struct cmdline *terminal = cmdline_stdin_new(prompt->context, PROMPT);

	if (!terminal)
		errx(STATUS_FAILED, "out of memory");
	while (!signals_interrupted() && take_input(terminal) && !session->quitting) {
		if (session->started && !controller_test_running(session->host)) {
			putchar('\n');
			fflush(stdout);
			session_stop(session);
			cmdline_in(terminal, REDISPLAY, 1);
		}
	}
	if (!session->quitting)
		putchar('\n');
	cmdline_stdin_exit(terminal);
}

int
prompt_run(struct host *host)
{
	const struct settings *settings = host->settings;
	struct prompt *prompt = calloc(1, sizeof(*prompt));

	if (!prompt)
		errx(STATUS_FAILED, "out of memory");

	struct session *session = &prompt->session;

	session->host = host;
	session->wanted = *settings;
	session->results = open_results(settings);
	for (unsigned i = 0; i < COMMANDS_MAX && commands[i].run; i++) {
		prompt->entries[i] = (struct entry){ prompt, &commands[i] };
		prompt->context[1 + i] = make_instruction(&prompt->entries[i]);
	}
	catch_unknown(prompt);
	if (settings->part == PART_LISTEN)
		two_hosts_announce(host);

	bool ok = !settings->command_file || run_file(prompt, settings->command_file);

	if (!ok && !settings->interactive && session->status == EXIT_SUCCESS)
		session->status = STATUS_USAGE;
	if (!session->quitting && settings->interactive)
		interact(prompt);
	else if (!session->quitting && ok && !signals_interrupted())
		run_unattended(session);
	session_stop(session);

	int status = session->status;

	cmdline_free(prompt->checker);
	for (unsigned i = 0; prompt->context[i]; i++)
		free(prompt->context[i]);
	if (session->results != stdout)
		fclose(session->results);
	free(prompt);
	return status;
}
