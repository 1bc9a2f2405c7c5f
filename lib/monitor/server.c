/*
 * The socket for weft-ctl. A connection carries one request, "process", "stats CURSOR" or
 * "endpoints CURSOR", ended by a shutdown, and then one JSON object.
 */
#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <jansson.h>

#include "monitor/page.h"
#include "monitor/places.h"
#include "platform/eal/lcores.h"
#include "platform/entropy.h"
#include "support/error.h"
#include "support/util.h"

#define PAGE_ROWS 128
#define CLIENT_PATIENCE_SECONDS 1

static struct {
	int listener;
	pid_t process; /* or 0 while it is stopped */
	pthread_t thread;
	uint64_t started_ns;
	struct sockaddr_un address;
	char name[WEFT_NAME_MAX + 1];
} server;

static json_t *
counters_json(const struct row *row, bool levels)
{
	json_t *object = json_object();

	for (unsigned i = 0; i < row->counter_count; i++)
		if (row->counters[i].is_level == levels &&
		    json_object_set_new(
			    object, row->counters[i].name,
			    json_integer((json_int_t)MIN(row->counters[i].value, INT64_MAX)))) {
			json_decref(object);
			return NULL;
		}
	return object;
}

static json_t *
ports_json(const struct row *row)
{
	json_t *ports = row->port_count ? json_array() : NULL;

	for (unsigned i = 0; i < row->port_count; i++)
		json_array_append_new(ports, json_integer(row->ports[i]));
	return ports;
}

static json_t *
row_json(const struct row *row)
{
	return json_pack("{ss ss ss* ss* so* so* so* so so}", "kind", row->kind, "name", row->name,
			 "state", row->state, "worker", row->port ? row->worker : NULL, "id",
			 row->port ? json_integer(row->id) : NULL, "port",
			 row->port ? json_integer(row->port) : NULL, "ports", ports_json(row),
			 "totals", counters_json(row, false), "levels", counters_json(row, true));
}

static json_t *
page_json(enum topic topic, const char *cursor)
{
	struct page *page = page_read(topic, strtoull(cursor, NULL, 10), PAGE_ROWS);
	json_t *rows = json_array();
	bool whole = page;

	for (unsigned i = 0; whole && i < page->count; i++)
		whole = json_array_append_new(rows, row_json(&page->rows[i])) == 0;

	json_t *json =
		whole ? json_pack("{sO sI}", "rows", rows, "next", (json_int_t)page->next) : NULL;

	json_decref(rows);
	free(page);
	return json;
}

static json_t *
answer(char *request)
{
	const char *verb = strsep(&request, " ");

	if (strcmp(verb, "process") == 0)
		return json_pack("{ss ss sI}", "name", server.name, "version", WEFT_VERSION,
				 "elapsed_ns", (json_int_t)(weft_now_ns() - server.started_ns));
	if (request && strcmp(verb, "stats") == 0)
		return page_json(TOPIC_STATS, request);
	if (request && strcmp(verb, "endpoints") == 0)
		return page_json(TOPIC_ENDPOINTS, request);
	return NULL;
}

static void
serve(int client)
{
	const struct timeval patience = { .tv_sec = CLIENT_PATIENCE_SECONDS };
	char request[64] = "";

	setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (recv(client, request, sizeof(request) - 1, MSG_WAITALL) <= 0)
		return;

	json_t *json = answer(request);
	char *text = json_dumps(json, JSON_COMPACT);

	if (text)
		send(client, text, strlen(text), MSG_NOSIGNAL);
	free(text);
	json_decref(json);
}

/* Until the listener is shut down. */
static void *
run(void *unused __rte_unused)
{
	struct pollfd watched = { .fd = server.listener, .events = POLLIN };

	while (poll(&watched, 1, -1) < 0 || !(watched.revents & (POLLHUP | POLLNVAL))) {
		int client = accept4(server.listener, NULL, NULL, SOCK_CLOEXEC);

		if (client < 0) {
			usleep(10000); /* descriptors have run out */
			continue;
		}
		serve(client);
		close(client);
	}
	return NULL;
}

static int
make_directory(char *path, size_t size)
{
	const char *chosen = secure_getenv(PLACE_VARIABLE);
	struct stat status;

	if (chosen && chosen[0])
		snprintf(path, size, "%s", chosen);
	else if (geteuid() == 0)
		snprintf(path, size, PLACE_OF_ROOT);
	else
		snprintf(path, size, PLACE_OF_USER "%u", geteuid());
	if (strlen(path) + 1 == size)
		return error_set(-ENAMETOOLONG, PLACE_VARIABLE " is over %zu bytes long", size - 2);
	if ((mkdir(path, S_IRWXU) && errno != EEXIST) || lstat(path, &status))
		return error_set(-errno, "cannot make %s: %s; set " PLACE_VARIABLE, path,
				 strerror(errno));
	if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
	    (status.st_mode & (S_IWGRP | S_IWOTH)))
		return error_set(
			-EACCES,
			"%s is not a directory that only this user can write; set " PLACE_VARIABLE,
			path);
	return 0;
}

/* Removes the sockets of processes that were killed. */
static void
sweep(const char *directory)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct stat status;
	glob_t found;

	snprintf(address.sun_path, sizeof(address.sun_path), "%s" PLACE_SOCKETS, directory);
	if (glob(address.sun_path, GLOB_NOSORT, NULL, &found))
		return;
	for (char **path = found.gl_pathv; *path; path++) {
		int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

		snprintf(address.sun_path, sizeof(address.sun_path), "%s", *path);
		if (probe < 0)
			break;
		if (connect(probe, &address, sizeof(address)) && errno == ECONNREFUSED &&
		    lstat(*path, &status) == 0 && S_ISSOCK(status.st_mode))
			unlink(*path);
		close(probe);
	}
	globfree(&found);
}

/* The socket gets its name once it listens, so that no sweep takes it for a dead one. */
static int
start_listening(void)
{
	struct sockaddr_un early = { .sun_family = AF_UNIX };
	char directory[sizeof(early.sun_path) - sizeof("/weft-2147483647-ffff.sock")];
	int error = make_directory(directory, sizeof(directory));
	uint16_t unique; /* containers may share the directory, and repeat process ids */

	if (error)
		return error;
	sweep(directory);
	entropy_fill(&unique, sizeof(unique));
	snprintf(early.sun_path, sizeof(early.sun_path), "%s/weft-%u-%04x", directory,
		 (unsigned)getpid(), unique);
	snprintf(server.address.sun_path, sizeof(server.address.sun_path), "%s/weft-%u-%04x.sock",
		 directory, (unsigned)getpid(), unique);
	server.listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (server.listener >= 0 && !bind(server.listener, &early, sizeof(early)) &&
	    !chmod(early.sun_path, S_IRUSR | S_IWUSR) && !listen(server.listener, SOMAXCONN) &&
	    !rename(early.sun_path, server.address.sun_path))
		return 0;
	error = error_set(-errno, "cannot listen in %s: %s", directory, strerror(errno));
	unlink(early.sun_path);
	if (server.listener >= 0)
		close(server.listener);
	return error;
}

int
weft_monitor_start(const char *name)
{
	sigset_t signals;
	int error = server.process == getpid()
			    ? error_set(-EALREADY, "the monitor is already running")
			    : registry_check_name(name);

	if (error || (error = start_listening()))
		return error;
	snprintf(server.name, sizeof(server.name), "%s", name);
	server.started_ns = weft_now_ns();
	lcores_block_signals(&signals);
	error = pthread_create(&server.thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &signals, NULL);
	if (error) {
		unlink(server.address.sun_path);
		close(server.listener);
		return error_set(-error, "cannot start a thread: %s", strerror(error));
	}
	pthread_setname_np(server.thread, "weft-monitor");
	server.process = getpid();
	return 0;
}

void
weft_monitor_stop(void)
{
	/* A forked child has neither the thread nor the socket's name. */
	if (server.process != getpid())
		return;
	unlink(server.address.sun_path);
	shutdown(server.listener, SHUT_RDWR);
	pthread_join(server.thread, NULL);
	close(server.listener);
	server.process = 0;
}
