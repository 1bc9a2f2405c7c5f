#include "fabric/objects/domain.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include <weft_counters.h>

#include "fabric/objects/address_vector.h"
#include "fabric/objects/completion_queue.h"
#include "fabric/objects/counter.h"
#include "fabric/objects/endpoint.h"
#include "fabric/objects/event_queue.h"
#include "fabric/objects/progress.h"
#include "fabric/objects/region.h"

#define COUNTERS_MAX 64

/* Weft opens and closes links, and its monitor, from one thread at a time. */
static pthread_mutex_t process_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned domain_count;
static bool started_monitor;

void
domain_hold(struct domain *domain)
{
	domain_lock(domain);
	domain->users++;
	domain_unlock(domain);
}

int
domain_release(struct domain *domain, const unsigned *users)
{
	domain_lock(domain);

	bool busy = users && *users;

	domain->users -= !busy;
	domain_unlock(domain);
	return busy ? -FI_EBUSY : 0;
}

static void
log_counters(const char *kind, const struct weft_counter *counters, unsigned count)
{
	for (unsigned i = 0; i < MIN(count, COUNTERS_MAX); i++)
		if (counters[i].value && !counters[i].is_level)
			FI_INFO(&provider, FI_LOG_DOMAIN, "%s %s %" PRIu64 "\n", kind,
				counters[i].name, counters[i].value);
}

static int
attach(struct domain *domain)
{
	const struct weft_worker_options options = { sizeof(options),
						     .message_limit_bytes = CHUNK_BYTES_MAX };
	int error = link_choice_open_link(&domain->settings, &domain->place, &domain->link);

	if (error)
		return error;
	if ((error = weft_worker_create(&options, &domain->worker)) ||
	    (error = progress_start_thread(domain))) {
		weft_worker_destroy(domain->worker);
		weft_link_close(domain->link);
		return error;
	}
	if (domain_count++ == 0)
		started_monitor = weft_monitor_start(program_invocation_short_name) == 0;
	return 0;
}

static void
detach(struct domain *domain)
{
	struct weft_counter counters[COUNTERS_MAX];

	progress_stop_thread(domain);
	log_counters("worker", counters,
		     weft_worker_counters(domain->worker, counters, COUNTERS_MAX));
	log_counters("link", counters, weft_link_counters(domain->link, counters, COUNTERS_MAX));
	weft_worker_destroy(domain->worker);
	pthread_mutex_lock(&process_lock);
	weft_link_close(domain->link);
	if (--domain_count == 0 && started_monitor)
		weft_monitor_stop();
	pthread_mutex_unlock(&process_lock);
}

/* Nothing that a domain does has an event, but programs bind a queue all the same. */
static int
bind_events(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct domain *domain = (struct domain *)fid;

	if (flags)
		return -FI_EBADFLAGS;
	if (other->fclass != FI_CLASS_EQ || domain->events)
		return -FI_EINVAL;
	domain->events = (struct event_queue *)other;
	domain->events->users++;
	return 0;
}

static int
close_domain(struct fid *fid)
{
	struct domain *domain = (struct domain *)fid;

	if (is_inherited(domain->process))
		return 0;
	if (domain->users)
		return -FI_EBUSY;
	detach(domain);
	if (domain->events)
		domain->events->users--;
	domain->fabric->users--;
	free(domain);
	return 0;
}

int
domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
	    void *context)
{
	static struct fi_ops object_calls = OBJECT_CALLS(close_domain, bind_events, UNSUPPORTED);
	static struct fi_ops_domain calls = {
		.size = offsetof(struct fi_ops_domain, endpoint2),
		.av_open = address_vector_open,
		.cq_open = completion_queue_open,
		.endpoint = endpoint_open,
		.scalable_ep = UNSUPPORTED,
		.cntr_open = counter_open,
		.poll_open = UNSUPPORTED,
		.stx_ctx = UNSUPPORTED,
		.srx_ctx = UNSUPPORTED,
		.query_atomic = UNSUPPORTED,
		.query_collective = UNSUPPORTED,
	};
	struct domain *domain = malloc(sizeof(*domain));

	if (!domain)
		return -FI_ENOMEM;
	*domain = (struct domain){
		.fid = { { FI_CLASS_DOMAIN, context, &object_calls }, &calls, &region_calls },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.process = getpid(),
		.fabric = (struct fabric *)fabric,
	};
	pthread_mutex_lock(&process_lock);

	int error = settings_read(&domain->settings);

	if (!error)
		error = link_choice_find(
			&domain->settings, info->domain_attr ? info->domain_attr->name : NULL,
			info->src_addrlen == sizeof(struct address) ? info->src_addr : NULL,
			&domain->place);
	if (!error)
		error = attach(domain);
	pthread_mutex_unlock(&process_lock);
	if (error) {
		free(domain);
		return error;
	}
	domain->fabric->users++;
	*opened = &domain->fid;
	return 0;
}
