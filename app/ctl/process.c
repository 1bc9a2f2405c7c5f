#include "process.h"

#include <err.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "monitor/places.h"

#define PATIENCE_SECONDS 5

const char *
text_of(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

uint64_t
number_of(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

uint64_t
counter_of(const json_t *row, const char *name)
{
	return number_of(json_object_get(row, "totals"), name) +
	       number_of(json_object_get(row, "levels"), name);
}

/* -1 if nobody listens there. */
static int
connect_to(const char *path)
{
	const struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (connection < 0)
		err(EXIT_FAILURE, "cannot make a socket");
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (connect(connection, &address, sizeof(address)) == 0)
		return connection;
	close(connection);
	return -1;
}

/* False if the socket is dead. */
static bool
find_owner(const char *path, struct ucred *owner)
{
	int connection = connect_to(path);
	socklen_t size = sizeof(*owner);

	if (connection < 0)
		return false;

	int error = getsockopt(connection, SOL_SOCKET, SO_PEERCRED, owner, &size);

	close(connection);
	return !error;
}

static json_t *
ask(const char *path, const char *request)
{
	int connection = connect_to(path);
	FILE *stream = connection < 0 ? NULL : fdopen(connection, "r");
	json_t *answer = NULL;

	if (!stream)
		return NULL;
	if (send(connection, request, strlen(request), MSG_NOSIGNAL) > 0 &&
	    !shutdown(connection, SHUT_WR))
		answer = json_loadf(stream, 0, NULL);
	fclose(stream);
	return answer;
}

static bool
add_pages(json_t *process, const char *path, const char *topic)
{
	json_t *rows = json_array();
	uint64_t cursor = 0, last;

	json_object_set_new(process, topic, rows);
	do {
		char request[64];

		snprintf(request, sizeof(request), "%s %ju", topic, (uintmax_t)cursor);

		json_t *page = ask(path, request);
		int error = json_array_extend(rows, json_object_get(page, "rows"));

		last = cursor;
		cursor = number_of(page, "next");
		json_decref(page);
		if (error)
			return false;
	} while (cursor > last);
	return true;
}

/* NULL if it has ended meanwhile. */
static json_t *
read_process(const char *path, pid_t pid, unsigned parts)
{
	json_t *process = json_pack("{si}", "pid", pid);
	struct ucred owner;

	if (json_object_update_new(process, ask(path, "process")) == 0 &&
	    (!(parts & PART_STATS) || add_pages(process, path, "stats")) &&
	    (!(parts & PART_ENDPOINTS) || add_pages(process, path, "endpoints")))
		return process;
	json_decref(process);
	if (!find_owner(path, &owner))
		return NULL;
	warnx("process %d does not answer; is it stopped?", pid);
	return json_pack("{si ss}", "pid", pid, "error", "it does not answer");
}

static void
find_sockets(glob_t *found)
{
	const char *chosen = getenv(PLACE_VARIABLE);
	char pattern[sizeof(struct sockaddr_un)];

	if (chosen && chosen[0]) {
		snprintf(pattern, sizeof(pattern), "%s" PLACE_SOCKETS, chosen);
		glob(pattern, 0, NULL, found);
		return;
	}
	glob(PLACE_OF_ROOT PLACE_SOCKETS, 0, NULL, found);
	glob(PLACE_OF_ROOT "/*" PLACE_SOCKETS, GLOB_APPEND, NULL, found);
	glob(PLACE_OF_USER "[0-9]*" PLACE_SOCKETS, GLOB_APPEND, NULL, found);
}

json_t *
processes_read(unsigned pid, unsigned parts)
{
	json_t *processes = json_array();
	glob_t found = { 0 };
	struct ucred owner;

	find_sockets(&found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (find_owner(found.gl_pathv[i], &owner) &&
		    (owner.uid == geteuid() || geteuid() == 0) &&
		    (!pid || (unsigned)owner.pid == pid))
			json_array_append_new(processes,
					      read_process(found.gl_pathv[i], owner.pid, parts));
	globfree(&found);
	return processes;
}
