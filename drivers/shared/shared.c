#include "drivers/shared/shared.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "drivers/shared/queue.h"
#include "support/error.h"

static const struct link_queue_ops queue_ops = {
	.receive = shared_receive,
	.transmit = shared_transmit,
	.bind = shared_bind,
	.unbind = shared_unbind,
	.prepare_sleep = shared_prepare_sleep,
};

/* The queue attaches with its first port. */
static int
claim(struct weft_link *base, link_steer *steer __rte_unused, struct link_queue **claimed)
{
	struct shared_link *link = (struct shared_link *)base;
	size_t slot_bytes = RTE_CACHE_LINE_ROUNDUP(link->datagram_bytes);
	struct shared_queue *queue = calloc(1, sizeof(*queue) + SHARED_SLOTS * slot_bytes);

	if (!queue)
		return error_set(-ENOMEM, "out of memory");

	int status = queue_table_claim(&link->queues, &queue->base);

	if (status == 0 && (status = channel_set_init(&queue->channels)) < 0)
		queue_table_release(&link->queues, &queue->base);
	if (status < 0) {
		free(queue);
		return status;
	}
	queue->base.ops = &queue_ops;
	queue->base.slots = queue->slots;
	queue->base.slot_count = queue->base.slot_capacity = SHARED_SLOTS;
	queue->base.descriptor = queue->channels.epoll;
	queue->base.datagram_bytes = link->datagram_bytes;
	queue->link = link;
	queue->channels.on_message = shared_on_answer;
	queue->call.descriptor = -1;
	queue->upkeep_ns = NEVER;
	queue->port_cursor = link->port_seed;
	for (unsigned i = 0; i < SHARED_SLOTS; i++)
		queue->slots[i].data = queue->slot_bytes + i * slot_bytes;
	*claimed = &queue->base;
	return 0;
}

static void
release(struct weft_link *base, struct link_queue *released)
{
	struct shared_queue *queue = (struct shared_queue *)released;

	shared_retry_unsent(queue);
	shared_detach(queue);
	channel_set_destroy(&queue->channels);
	queue_table_release(&((struct shared_link *)base)->queues, released);
	free(queue);
}

static struct subnet
subnet_of(struct shared_link *link)
{
	pthread_mutex_lock(&link->lock);

	struct subnet subnet = link->subnet;

	pthread_mutex_unlock(&link->lock);
	return subnet;
}

static int
resolve(struct weft_link *base, const char *text,
	struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	const struct subnet subnet = subnet_of((struct shared_link *)base);

	return subnet_resolve(&subnet, text, addresses);
}

static int
resolve_peer(const struct driver_config *config, const char *text,
	     struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	struct shared_welcome welcome;
	uid_t user;
	int status = shared_probe(config->options.device, &welcome, &user);

	return status < 0 ? status : subnet_resolve(&welcome.subnet, text, addresses);
}

/* Only the server knows what is within reach. */
static int
check_peer(const struct driver_config *config __rte_unused, const char *text)
{
	struct link_address address;

	return link_address_check(text, &address) < 0 ? -EINVAL : 0;
}

static const struct link_ops link_ops = { .claim = claim, .release = release, .resolve = resolve };

static int
close_link(struct driver_link *base)
{
	int status = queue_table_destroy(&((struct shared_link *)base)->queues);

	if (status == 0)
		free(base);
	return status;
}

static int
check_tap(const struct driver_config *config __rte_unused,
	  const struct link_tap_config *tap __rte_unused, const char **member)
{
	*member = "link";
	return error_set(-EINVAL,
			 "a shared link carries no plain UDP or frames; run this in its server");
}

static int
open_tap(struct driver_link *link __rte_unused, unsigned queue_id __rte_unused,
	 const struct link_tap *wanted, uint64_t now_ns __rte_unused,
	 struct link_tap **tap __rte_unused)
{
	const char *member;

	return check_tap(NULL, &wanted->config, &member);
}

static int
check(struct driver_config *config, const char **member)
{
	const struct weft_link_options *options = &config->options;
	struct link_address address;

	*member = "device";
	if (!options->device || !*options->device || strlen(options->device) > UNIX_NAME_LENGTH_MAX)
		return error_set(-EINVAL,
				 "expected the path of a server's socket, of at most %u bytes",
				 UNIX_NAME_LENGTH_MAX);
	*member = "address";
	if (options->address && link_address_parse_local(options->address, &address) < 0)
		return -EINVAL;
	if (options->address && link_address_is_loopback(&address))
		return error_set(
			-EINVAL,
			"a shared link has its server's address; expected \"\", not \"%s\"",
			options->address);
	*member = "dscp";
	if (options->dscp[WEFT_LOW] || options->dscp[WEFT_HIGH])
		return error_set(-EINVAL, "a shared link has its server's DSCP");
	return 0;
}

static int
check_address(const char *wanted, const struct link_address *served)
{
	char text[WEFT_ADDRESS_TEXT_BYTES];
	struct link_address address;

	if (!wanted || link_address_parse_local(wanted, &address) < 0)
		return 0;
	link_address_set_scope(&address, 0);
	if (link_address_is_any(&address) || link_address_same_host(&address, served))
		return 0;
	return error_set(-EADDRNOTAVAIL, "the server's address is %s, not %s",
			 link_address_format_ip(served, text, sizeof(text)), wanted);
}

/* The process may change its directory before a restart. */
static void
remember_path(struct unix_address *address, const char *path)
{
	char *folder = path[0] == '/' ? NULL : get_current_dir_name();
	char whole[UNIX_NAME_LENGTH_MAX + 1];

	if (folder && snprintf(whole, sizeof(whole), "%s/%s", folder, path) < (int)sizeof(whole))
		path = whole;
	unix_address_set(address, path, false);
	free(folder);
}

static int
open_link(const struct driver_config *config, struct driver_link **opened)
{
	struct shared_welcome welcome;
	uid_t user;
	int status = shared_probe(config->options.device, &welcome, &user);

	if (status == 0)
		status = check_address(config->options.address, &welcome.subnet.address);
	if (status < 0)
		return status;

	struct shared_link *link = malloc(sizeof(*link));

	if (!link)
		return error_set(-ENOMEM, "out of memory");
	*link = (struct shared_link){
		.base = { .link.ops = &link_ops,
			  .close = close_link,
			  .open_tap = open_tap,
			  .device = &link->base,
			  .address = welcome.subnet.address,
			  .node = -1 },
		.server_user = user,
		.port_seed = config->port_seed,
		.datagram_bytes = welcome.datagram_bytes,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.subnet = welcome.subnet,
	};
	if (!config->mtu_is_default)
		link->datagram_bytes =
			MIN(welcome.datagram_bytes,
			    MAX(config->options.mtu - subnet_overhead_bytes(&welcome.subnet),
				LINK_DATAGRAM_MIN));
	while (!link->id)
		arc4random_buf(&link->id, sizeof(link->id));
	remember_path(&link->server_address, config->options.device);
	status = queue_table_init(&link->queues, &link->base, config->options.workers);
	if (status < 0)
		free(link);
	else
		*opened = &link->base;
	return status;
}

static const struct driver_option *const shared_options[] = { &driver_device_option, NULL };

const struct driver shared_driver = {
	.name = "shared",
	.options = shared_options,
	.check = check,
	.check_peer = check_peer,
	.resolve_peer = resolve_peer,
	.check_tap = check_tap,
	.open = open_link,
};
