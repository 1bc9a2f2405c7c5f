#include "client.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <weft_eal.h>

#include "request.h"
#include "session.h"
#include "stdio_stage.h"

#define STATUS_NOT_FOUND 127
#define STATUS_SSH_FAILED 255

static int
make_key(char *text, struct error_text *problem)
{
	uint8_t key[KEY_BYTES];

	if (getentropy(key, sizeof(key)))
		return error_text_set(problem, "cannot make a key: %s", strerror(errno));
	for (size_t i = 0; i < sizeof(key); i++)
		snprintf(text + 2 * i, sizeof("ff"), "%02x", key[i]);
	explicit_bzero(key, sizeof(key));
	return 0;
}

static int
explain_no_offer(const struct client_options *options, int ssh_status, struct error_text *problem)
{
	const char *host = options->host.name;

	if (ssh_status == STATUS_SSH_FAILED)
		return error_text_set(problem, "ssh could not log in to %s", host);
	if (ssh_status == STATUS_NOT_FOUND &&
	    login_read_settings(&options->host, NULL) == STATUS_NOT_FOUND)
		return error_text_set(problem,
				      "there is no ssh here: install it, or correct WEFT_SSH");
	if (ssh_status == STATUS_NOT_FOUND)
		return error_text_set(problem,
				      "ssh could not run %s on %s: install Weft there, or give its "
				      "path with --far-program",
				      options->far_program, host);
	return error_text_set(problem, "%s did not start on %s", options->far_program, host);
}

static void
add_address(struct error_text *list, const char *host, uint16_t port)
{
	if (host[0])
		error_text_append(list, strchr(host, ':') ? "%s[%s]:%u" : "%s%s:%u",
				  list->text[0] ? "," : "", host, port);
}

/*
 * The name that ssh used leads through a NAT in front of the far host. The address at which that
 * was reached serves if the name means something only to a jump host.
 */
static int
find_addresses(const struct client_options *options, const struct offer *offer, char *addresses,
	       struct error_text *problem)
{
	const struct weft_link_options link = { sizeof(link), "socket" };
	const char *at = strrchr(options->host.name, '@');
	struct error_text list = { "" };
	char *name = NULL;

	login_read_settings(&options->host, &name);
	add_address(&list, name ? name : at ? at + 1 : options->host.name, offer->port);
	add_address(&list, offer->address, offer->port);
	free(name);
	if (weft_peer_lookup(&link, list.text, addresses) < 0)
		return error_text_set(problem, "%s", weft_last_error());
	return 0;
}

static int
converse(const struct client_options *options, const struct offer *offer, const char *key,
	 struct error_text *problem)
{
	char addresses[WEFT_PEER_TEXT_BYTES];
	struct error_text cause;

	if (find_addresses(options, offer, addresses, problem))
		return -1;
	if (session_run((const struct stage_type *[]){ &stdio_stage, NULL },
			json_pack("[{ss} {ss ss ss ss} {ss}]", "type", "stdio", "type", "send",
				  "to", addresses, "timeout", options->timeout, "connect_timeout",
				  CLOSED_TIMEOUT, "type", "reply"),
			key, &cause) == 0)
		error_text_set(&cause, "the far end gave no exit status");

	struct stdio_outcome outcome = stdio_finish();

	/* A reader that has had enough, as head does, gets no complaint from any other filter. */
	if (outcome.output_error == EPIPE)
		return 128 + SIGPIPE;
	if (outcome.output_error)
		return error_text_set(problem, "cannot write standard output: %s",
				      strerror(outcome.output_error));
	if (outcome.input_error)
		return error_text_set(problem, "cannot read standard input: %s",
				      strerror(outcome.input_error));
	if (outcome.has_exit_status)
		return outcome.exit_status;
	if (!outcome.has_begun)
		return error_text_set(problem, "%s", cause.text);
	if (outcome.was_answered)
		return error_text_set(problem, "the connection to %s failed: %s",
				      options->host.name, cause.text);
	return error_text_set(problem,
			      "ssh reaches %s, but UDP does not reach its port %u. Open that in "
			      "the firewall, or choose open ports with --ports (%s)",
			      options->host.name, offer->port, cause.text);
}

static int
log_in_and_converse(const struct client_options *options, const char *far_command, char *key,
		    struct error_text *problem)
{
	const struct request request = { key, options->ports, options->timeout, options->command };
	struct login login;
	struct offer offer;

	if (login_start(&login, &options->host, far_command, problem))
		return -1;
	request_write(&request, login.to);
	if (!offer_read(&offer, login.from))
		return explain_no_offer(options, login_end(&login), problem);

	/* ssh exits as soon as the far end has its own connection, and should leave no zombie. */
	signal(SIGCHLD, SIG_IGN);

	int status = converse(options, &offer, key, problem);

	login_end(&login);
	return status;
}

int
client_run(const struct client_options *options, struct error_text *problem)
{
	char key[2 * KEY_BYTES + 1], *far_command;

	if (asprintf(&far_command, "%s --server", options->far_program) < 0)
		return error_text_set(problem, "out of memory");

	int status = make_key(key, problem);

	if (status == 0)
		status = log_in_and_converse(options, far_command, key, problem);
	explicit_bzero(key, sizeof(key));
	free(far_command);
	return status;
}
