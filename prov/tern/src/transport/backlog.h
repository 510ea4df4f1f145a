/*
 * How far behind its receive queue the endpoint is. A timer may judge an answer missing only once
 * all that arrived before its deadline has been read.
 */
#pragma once
#include "link/link.h"

/* The least that a datagram takes of any link's receive capacity. */
#define TERN_QUEUED_DATAGRAM_MIN_BYTES 256

struct tern_backlog {
	uint64_t read_until_ns; /* all that arrived before this has been read */
	uint64_t mark_ns, read_since_mark_bytes;
};

/* The link was asked for the batch at asked_ns, and it is now now_ns. */
static inline void tern_backlog_on_batch(struct tern_backlog *backlog, const struct tern_link *link,
					 const struct tern_rx_batch *batch, uint64_t asked_ns,
					 uint64_t now_ns)
{
	uint64_t waited_ns;

	if (batch->drained || !batch->count) {
		*backlog = (struct tern_backlog){ asked_ns, asked_ns, 0 };
		return;
	}
	waited_ns = batch->items[batch->count - 1].waited_ns;
	if (waited_ns)
		backlog->read_until_ns = tern_max(
			backlog->read_until_ns, tern_min(tern_excess(now_ns, waited_ns), asked_ns));

	/* Without times of arrival, count: the queue held no more at the mark than its capacity. */
	for (uint32_t i = 0; i < batch->count; i++)
		backlog->read_since_mark_bytes +=
			tern_max(batch->items[i].len, TERN_QUEUED_DATAGRAM_MIN_BYTES);
	if (backlog->read_since_mark_bytes > link->rx_capacity_bytes)
		*backlog =
			(struct tern_backlog){ tern_max(backlog->read_until_ns, backlog->mark_ns),
					       asked_ns, 0 };
}
