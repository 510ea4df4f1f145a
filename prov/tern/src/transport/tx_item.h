/*
 * One thing to deliver reliably: a record, which the peer hands up in order, and a payload, which
 * starts in the record's frame and goes on in bulk frames. The layer above embeds it and owns it.
 */
#pragma once
#include <sys/uio.h>

#include "transport/wire.h"
#include "util/list.h"

#define TERN_RECORD_HEAD_MAX (TERN_DATAGRAM_MIN - TERN_HEADER_SIZE - TERN_FRAME_HEAD_SIZE)

/* A payload with no more than this left goes before later records; a longer one yields to them. */
#define TERN_SHORT_PAYLOAD (UINT64_C(64) << 10)

struct tern_tx_item {
	/* Set before queueing. What they point to stays put until it settles or is withdrawn. */
	const uint8_t *head;
	const struct iovec *iov;
	uint64_t limit; /* how much of the payload to send */
	uint32_t id;	/* names it in bulk frames */
	uint16_t head_len;
	uint8_t iov_count;
	uint8_t type;

	/* The transport's. */
	struct tern_list link; /* on a queue while some of it is unsent */
	struct tern_tx_item *next_in_packet;
	uint64_t sent;
	uint64_t first_sent_ns; /* TERN_NEVER until then */
	uint32_t unacked_frames;
	uint16_t inline_len; /* of the payload, in the record's frame */
	bool withdrawn;
	bool granted; /* the peer has asked for the rest of its payload */
	bool urgent, record_acked;
};

/* Before a tern_tx_item is first used, and to use it again after its connection was lost. */
static inline void tern_tx_item_init(struct tern_tx_item *item)
{
	tern_list_init(&item->link);
	item->sent = 0;
	item->first_sent_ns = TERN_NEVER;
	item->unacked_frames = 0;
	item->withdrawn = item->granted = item->record_acked = false;
}

/* Whether the transport is done with it: the peer has all that was to be sent. */
static inline bool tern_tx_item_settled(const struct tern_tx_item *item)
{
	return !item->unacked_frames && tern_list_empty(&item->link);
}

struct tern_flow;

/*
 * Queues a newly initialised tx item, and connects if need be. An urgent record goes before those
 * that start operations.
 */
void tern_tx_item_queue(struct tern_flow *flow, struct tern_tx_item *item, bool urgent);

/* Raises or lowers the limit, never below what has gone, of a tx item whose record has been sent.
 */
void tern_tx_item_set_limit(struct tern_flow *flow, struct tern_tx_item *item, uint64_t limit);

/* Takes back a tx item of which nothing has been sent. */
void tern_tx_item_cancel(struct tern_flow *flow, struct tern_tx_item *item);

/* Its payload is not read again: whatever the peer still lacks is sent as withdrawn. */
static inline void tern_tx_item_withdraw(struct tern_tx_item *item)
{
	item->withdrawn = true;
}
