#include "drivers/reports.h"

#include <sys/param.h>

void
reports_add(struct reports *reports, const struct link_datagram *sent, uint8_t marks, int error)
{
	struct report_list *pending = &reports->pending;

	if (pending->count == REPORTS_MAX)
		return;

	struct link_datagram *report = &pending->reports[pending->count];

	*report = *sent;
	report->length = MIN(sent->length, REPORT_QUOTE_BYTES);
	report->marks = marks;
	report->error = marks == LINK_MARK_REFUSED ? (uint8_t)error : 0;
	memcpy(pending->quotes[pending->count++], sent->data, report->length);
}

unsigned
reports_lend(struct reports *reports, enum link_bank bank, struct link_datagram *datagrams)
{
	struct report_list *lent = &reports->lent[bank];

	*lent = reports->pending;
	reports->pending.count = 0;
	for (unsigned i = 0; i < lent->count; i++) {
		datagrams[i] = lent->reports[i];
		datagrams[i].data = lent->quotes[i];
	}
	return lent->count;
}
