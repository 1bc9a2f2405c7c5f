/* Who gets a connection: listeners, cookies, and connects that cross. */
#ifndef ENGINE_ADMISSION_H
#define ENGINE_ADMISSION_H

#include "engine/endpoint.h"

/* As the public calls, with complete options. They set the last error when they fail. */
int admission_listen(struct weft_worker *worker, struct weft_link *link, uint16_t number,
		     const struct weft_endpoint_options *options);
int admission_unlisten(struct weft_worker *worker, struct weft_link *link, uint16_t number);
int admission_open(struct weft_worker *worker, struct weft_link *link,
		   const struct link_address *peers, unsigned peer_count,
		   const struct weft_endpoint_options *options, struct weft_endpoint **endpoint);

/* Takes a verified CONNECT. */
void admission_on_connect(struct weft_worker *worker, const struct path_addresses *addresses,
			  const struct wire_packet *packet);

#endif
