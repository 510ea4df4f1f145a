/*
 * One thing for a channel to deliver: a record, which the peer receives in order, and an optional
 * payload, which starts in the record's frame and continues in bulk frames. The channel's user
 * embeds the item in its operation, and owns its memory.
 */
#pragma once
#include <sys/uio.h>

#include "util/list.h"

/* Every channel carries a head of this size in one frame. */
#define TERN_RECORD_HEAD_MAX 896

/* A payload with no more than this left goes before later records; a longer one yields to them. */
#define TERN_SHORT_PAYLOAD (UINT64_C(64) << 10)

struct tern_tx_item {
	/* Set before queueing, and valid until it settles. Withdrawing frees the payload sooner. */
	const uint8_t *head;
	const struct iovec *iov;
	uint64_t limit; /* how much of the payload to send */
	uint32_t id;	/* names it in bulk frames */
	uint16_t head_len;
	uint8_t iov_count;
	uint8_t type;

	/*
	 * The peer may read the payload in place, although a withdrawal could then leave any bytes
	 * in its buffer. Set after tern_tx_item_init; the channel may clear it.
	 */
	bool single_copy;
	/* It answers what is arriving, and may wait to leave with the channel's ack of that. */
	bool may_wait;

	/* Written by the channel; its user may read them. */
	uint64_t sent;		/* bytes of the payload */
	uint64_t first_sent_ns; /* TERN_NEVER until the record has been sent */
	bool withdrawn;

	/* Private to the channel. */
	bool granted; /* the peer has asked for the rest of its payload */
	bool urgent, record_acked;
	uint16_t inline_len; /* of the payload, in the record's frame */
	uint32_t unacked_frames;
	struct tern_list link; /* on a queue while some of it is unsent */
	struct tern_tx_item *next_in_packet;
};

/* Call before each queueing. It also makes an item that was lost count as settled. */
static inline void tern_tx_item_init(struct tern_tx_item *item)
{
	tern_list_init(&item->link);
	item->sent = 0;
	item->first_sent_ns = TERN_NEVER;
	item->unacked_frames = 0;
	item->single_copy = item->may_wait = false;
	item->withdrawn = item->granted = item->record_acked = false;
}

/* Whether the channel is done with the item: the peer has all that was to be sent. */
static inline bool tern_tx_item_settled(const struct tern_tx_item *item)
{
	return !item->unacked_frames && tern_list_empty(&item->link);
}
