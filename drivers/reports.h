/* Reports on datagrams that were sent, kept until a queue's next receive(). Starts zeroed. */
#ifndef DRIVERS_REPORTS_H
#define DRIVERS_REPORTS_H

#include "link/link.h"

#define REPORTS_MAX 8
#define REPORT_QUOTE_BYTES 32

struct report_list {
	unsigned count;
	struct link_datagram reports[REPORTS_MAX];
	uint8_t quotes[REPORTS_MAX][REPORT_QUOTE_BYTES];
};

struct reports {
	struct report_list pending;
	struct report_list lent[LINK_BANKS];
};

/* Reports are only hints, so one that finds no room is let go. `error` is for LINK_MARK_REFUSED. */
void reports_add(struct reports *reports, const struct link_datagram *sent, uint8_t marks,
		 int error);

/* Fills in up to REPORTS_MAX datagrams, which last until the next call for this bank. */
unsigned reports_lend(struct reports *reports, enum link_bank bank,
		      struct link_datagram *datagrams);

#endif
