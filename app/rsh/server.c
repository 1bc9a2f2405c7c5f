#include "server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pipeline/plan/plan.h"
#include "request.h"
#include "session.h"
#include "shell_stage.h"

/* For a near end whose ssh connection has died without a word. */
#define CONNECT_WAIT_MS 30000

extern const struct stage_type recv_stage;

static uint16_t last_port;
static struct error_text no_port; /* the run would give it the place in a file that nobody wrote */

/* SSH_CONNECTION holds the client's address and port, and then the server's. */
static void
make_offer(uint16_t port)
{
	const char *connection = getenv("SSH_CONNECTION");
	struct offer offer = { port };

	if (connection && sscanf(connection, "%*s %*s %63s", offer.address) != 1)
		offer.address[0] = '\0';
	offer_write(&offer, stdout);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		session_detach_fd(fd);
}

/* The `start` of a recv that takes the first free port from its own on. */
static int
listen_and_offer(struct stage *stage, struct error_text *problem)
{
	struct plan_stage *plan = stage->plan->pipeline->stages;
	uint16_t first_port = plan->listen_port;

	for (; recv_stage.start(stage, problem); plan->listen_port++)
		if (plan->listen_port == last_port)
			return error_text_set(&no_port,
					      "the far end has no free UDP port from %u to %u: %s",
					      first_port, last_port, problem->text);
	problem->text[0] = '\0';
	make_offer(plan->listen_port);
	return 0;
}

static int
serve(const struct request *request, struct error_text *problem)
{
	const char *own_ports = getenv("WEFT_RSH_PORTS");
	const char *ports = request->ports[0]		? request->ports
			    : own_ports && own_ports[0] ? own_ports
							: PORTS_DEFAULT;
	struct stage_type offering_recv = recv_stage;
	uint16_t first_port;

	if (ports_parse(ports, &first_port, &last_port, problem))
		return error_text_append(problem, ", in the far end's WEFT_RSH_PORTS");
	offering_recv.start = listen_and_offer;
	return session_run((const struct stage_type *[]){ &offering_recv, &shell_stage, NULL },
			   json_pack("[{ss si si ss ss} {ss} {ss}]", "type", "recv", "port",
				     first_port, "peers", 1, "timeout", request->timeout,
				     "closed_timeout", CLOSED_TIMEOUT, "type", "shell", "type",
				     "reply"),
			   request->key, problem);
}

/*
 * Keeps the ssh connection until the child has its own, and ends the child if the near end gives up
 * first.
 */
static void
await_connection(pid_t child, int connected_fd)
{
	struct pollfd watched[] = { { connected_fd, POLLIN }, { STDIN_FILENO, POLLIN } };

	poll(watched, COUNT_OF(watched), CONNECT_WAIT_MS);
	if (watched[0].revents)
		return;
	kill(child, SIGTERM);
	waitpid(child, NULL, 0);
}

int
server_run(struct error_text *problem)
{
	struct request request;
	int connected[2];
	int result = request_read(&request, stdin, problem);
	pid_t child = result || pipe2(connected, O_CLOEXEC) ? -1 : fork();

	if (child < 0 && result == 0)
		result = error_text_set(problem, "the far end cannot start: %s", strerror(errno));
	if (child > 0) {
		close(connected[1]);
		await_connection(child, connected[0]);
	} else if (child == 0) {
		close(connected[0]);
		setsid();
		shell_job = (struct shell_job){ request.command, connected[1] };
		result = serve(&request, problem);
		if (no_port.text[0])
			*problem = no_port;
	}
	request_free(&request);
	return result;
}
