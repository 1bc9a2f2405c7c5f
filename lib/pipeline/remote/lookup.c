#include "pipeline/remote/lookup.h"

#include <stdio.h>
#include <stdlib.h>

#include "pipeline/file/io_thread.h"
#include "pipeline/plan/plan.h"

/* However many senders reconnect, the resolver is asked no more often than this. */
#define INTERVAL_NS SECOND_NS

/* After this, the addresses that are already known are tried. */
#define WAIT_NS (250 * MS_NS)

/* The thread may outlive the run, so it reads nothing that the query does not own. */
struct lookup_query {
	struct io_thread thread;
	struct wakeup *wakeup;
	json_t *document; /* a reference, for the strings in `link` */
	struct weft_link_options link;
	atomic_bool released; /* by the thread or by the stage; the second of them frees it */

	int status;
	char addresses[WEFT_PEER_TEXT_BYTES];
	struct error_text failure;
	char peer[];
};

static void
free_query(struct lookup_query *query)
{
	json_decref(query->document);
	free(query);
}

static void *
ask_resolver(void *argument)
{
	struct lookup_query *query = argument;
	struct wakeup *wakeup = query->wakeup;

	query->status = weft_peer_lookup(&query->link, query->peer, query->addresses);
	if (query->status)
		error_text_set(&query->failure, "%s", weft_last_error());
	if (atomic_exchange(&query->released, true))
		free_query(query);
	else
		wakeup_signal(wakeup);
	return NULL;
}

/* NULL for lack of memory or threads, which leaves the known addresses in use. */
static struct lookup_query *
start_query(const struct stage *stage)
{
	const struct plan_stage *plan = stage->plan;
	size_t peer_bytes = strlen(plan->destination) + 1;
	struct lookup_query *query = calloc(1, sizeof(*query) + peer_bytes);

	if (!query)
		return NULL;
	query->wakeup = stage_wakeup(stage);
	query->document = json_incref(plan->pipeline->plan->document);
	query->link = plan->link->options;
	query->link.impairment = NULL;
	memcpy(query->peer, plan->destination, peer_bytes);
	if (io_thread_start(&query->thread, stage_thread_cpus(stage), ask_resolver, query)) {
		free_query(query);
		return NULL;
	}
	return query;
}

/* Steps through a list of addresses. */
#define EACH_ADDRESS(at, length, list) \
	for (const char *(at) = (list); ((length) = strcspn(at, ",")); \
	     (at) += (length) + ((at)[length] == ','))

static bool
lists(const char *list, const char *address, size_t address_length)
{
	size_t length;

	EACH_ADDRESS(at, length, list)
		if (length == address_length && memcmp(at, address, length) == 0)
			return true;
	return false;
}

static bool
has_new_address(const char *addresses, const char *known)
{
	size_t length;

	EACH_ADDRESS(at, length, addresses)
		if (!lists(known, at, length))
			return true;
	return false;
}

/* A name that did not resolve may still be at any of the known addresses. */
static void
append_known(char addresses[WEFT_PEER_TEXT_BYTES], const char *known)
{
	unsigned count = 0;
	size_t length;

	EACH_ADDRESS(at, length, addresses)
		count++;
	EACH_ADDRESS(at, length, known) {
		size_t used = strlen(addresses);

		if (count == WEFT_PEER_TEXT_BYTES / WEFT_ADDRESS_TEXT_BYTES ||
		    lists(addresses, at, length))
			continue;
		snprintf(addresses + used, WEFT_PEER_TEXT_BYTES - used, ",%.*s", (int)length, at);
		count++;
	}
}

static void
take_answer(struct lookup *lookup)
{
	struct lookup_query *query = lookup->query;

	if (query->status > 0)
		append_known(query->addresses, lookup->addresses);

	const char *tried = query->status < 0 ? lookup->addresses : query->addresses;

	if (query->status && tried[0] &&
	    strcmp(query->failure.text, lookup->last_failure.text) != 0)
		stage_note(lookup->stage, "%s; trying %s", query->failure.text, tried);
	lookup->last_failure = query->failure;
	if (query->status >= 0) {
		/* A resolver that only rotates its answers is no news. */
		if (has_new_address(query->addresses, lookup->addresses))
			stage_note(lookup->stage, "%s: now at %s", query->peer, query->addresses);
		memcpy(lookup->addresses, query->addresses, sizeof(lookup->addresses));
	}
	lookup_close(lookup);
}

void
lookup_init(struct lookup *lookup, struct stage *stage)
{
	*lookup = (struct lookup){ .stage = stage, .started_ns = weft_now_ns() };
	memcpy(lookup->addresses, stage->plan->resolved, sizeof(lookup->addresses));
}

bool
lookup_refresh(struct lookup *lookup)
{
	const struct stage *stage = lookup->stage;

	/* A destination without names is its own answer. */
	if (strcmp(stage->plan->destination, lookup->addresses) == 0)
		return true;
	if (lookup->query && atomic_load(&lookup->query->released))
		take_answer(lookup);
	if (!lookup->query && stage_now_ns(stage) >= lookup->started_ns + INTERVAL_NS) {
		lookup->started_ns = stage_now_ns(stage);
		lookup->query = start_query(stage);
	}
	return !lookup->query || stage_time_has_come(stage, lookup->started_ns + WAIT_NS);
}

void
lookup_close(struct lookup *lookup)
{
	struct lookup_query *query = lookup->query;

	if (!query)
		return;

	struct io_thread thread = query->thread;

	if (atomic_exchange(&query->released, true)) {
		/* The thread has its answer, and may still be waking this loop's worker. */
		io_thread_join(&thread);
		free_query(query);
	} else {
		io_thread_detach(&thread);
	}
	lookup->query = NULL;
}
