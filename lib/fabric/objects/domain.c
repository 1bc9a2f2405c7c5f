#include "fabric/objects/domain.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include <weft_counters.h>

#include "fabric/objects/address_vector.h"
#include "fabric/objects/calls.h"
#include "fabric/objects/completion_queue.h"
#include "fabric/objects/counter.h"
#include "fabric/objects/endpoint.h"
#include "fabric/objects/event_queue.h"
#include "fabric/objects/progress.h"
#include "fabric/objects/region.h"
#include "support/heap.h"

#define COUNTERS_MAX 64
#define POOL_SPARE_BYTES (64 * MIB)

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

static void
close_links(const struct domain *domain)
{
	for (enum domain_link link = 0; link < LINKS; link++)
		weft_link_close(domain->links[link]);
}

static int
attach(struct domain *domain, uint8_t dscp)
{
	const struct weft_worker_options options = { sizeof(options),
						     .message_limit_bytes = CHUNK_BYTES_MAX };
	const struct settings *settings = &domain->settings;
	int error =
		link_choice_open_link(settings, &domain->place, dscp, &domain->links[LINK_NETWORK]);

	/* A peer on shm is known by this host's address, and a rank with a device has its own. */
	if (!error && settings->uses_shm && !settings->device[0])
		error = link_choice_open_shm(settings, &domain->links[LINK_SHM]);
	if (error || (error = weft_worker_create(&options, &domain->worker)) ||
	    (error = progress_start_thread(domain))) {
		weft_worker_destroy(domain->worker);
		close_links(domain);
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
	for (enum domain_link link = 0; link < LINKS && domain->links[link]; link++)
		log_counters(link == LINK_SHM ? "shm" : "link", counters,
			     weft_link_counters(domain->links[link], counters, COUNTERS_MAX));
	weft_worker_destroy(domain->worker);
	pthread_mutex_lock(&process_lock);
	close_links(domain);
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
	pool_drain(&domain->pool);
	table_destroy(&domain->regions);
	wakeup_destroy(&domain->region_released);
	free(domain);
	return 0;
}

/* The class for transmitting counts before the domain's. */
static int
dscp_of(const struct fi_info *info)
{
	if (info->tx_attr && info->tx_attr->tclass)
		return info_dscp(info->tx_attr->tclass);
	return info->domain_attr ? info_dscp(info->domain_attr->tclass) : 0;
}

static int
configure(struct domain *domain, const struct fi_info *info)
{
	struct link_wishes wishes = { info->domain_attr ? info->domain_attr->name : NULL,
				      .address_format = info->addr_format };
	struct address source;
	int dscp = dscp_of(info);

	if (dscp < 0 || !address_bytes(info->addr_format))
		return -FI_EINVAL;
	domain->address_format = info->addr_format;
	domain->is_one_sided = info->caps & (FI_RMA | FI_ATOMIC);
	domain->has_basic_regions =
		info->domain_attr && info->domain_attr->mr_mode == MR_MODE_BASIC;
	if (info->src_addr && info->src_addrlen == address_bytes(info->addr_format)) {
		source = address_import(info->addr_format, info->src_addr);
		wishes.source = &source;
	}

	int error = settings_read(&domain->settings);

	if (!error)
		error = link_choice_find(&domain->settings, &wishes, &domain->place);
	return error ? error : attach(domain, (uint8_t)dscp);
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
		.query_atomic = atomic_calls_query,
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
	pool_init(&domain->pool, &heap_allocator, POOL_SPARE_BYTES);
	table_init(&domain->regions);
	wakeup_init(&domain->region_released, FI_WAIT_UNSPEC);
	pthread_mutex_lock(&process_lock);

	int error = configure(domain, info);

	pthread_mutex_unlock(&process_lock);
	if (error) {
		free(domain);
		return error;
	}
	domain->fabric->users++;
	*opened = &domain->fid;
	return 0;
}
