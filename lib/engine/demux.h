/* From a received datagram to the endpoint that it is for. */
#ifndef ENGINE_DEMUX_H
#define ENGINE_DEMUX_H

#include "engine/endpoint.h"
#include "transport/events.h"

/*
 * Returns how many datagrams were taken. Only a sink with `may_defer` leaves any, and they are to
 * be offered again.
 */
unsigned demux_burst(struct weft_worker *worker, struct attachment *attachment,
		     struct link_datagram *datagrams, unsigned count, struct event_sink *sink);

#endif
