/* Packing: which queued frames go into the next packet, and the bytes that they make. */
#pragma once
#include "transport/state.h"
#include "util/iov.h"

/* These implement queue, unqueue and grant of struct tern_channel_ops. */
void tern_pack_queue(struct tern_active_conn *active, struct tern_tx_item *item, bool urgent);
void tern_pack_unqueue(struct tern_active_conn *active, struct tern_tx_item *item);
void tern_pack_set_limit(struct tern_active_conn *active, struct tern_tx_item *item,
			 uint64_t limit);

/* Whether the peer can place this item's payload without taking another record. */
static inline bool tern_pack_placeable(const struct tern_tx_item *item)
{
	return item->granted || item->record_acked;
}

/* These two are for a stalled peer, which takes only such payload. */
void tern_pack_placeable_first(struct tern_active_conn *active);
bool tern_pack_has_placeable(const struct tern_active_conn *active);

/* Whether the queues hold anything that the peer can take. */
static inline bool tern_pack_sendable(const struct tern_active_conn *active)
{
	if (tern_unlikely(active->stall.peer_stalled))
		return tern_pack_has_placeable(active);
	return tern_active_has_queued(active);
}

/* Takes frames off the queues, for a body of at most room bytes. Some must be sendable. */
void tern_pack_fill(struct tern_active_conn *active, struct tern_packet *packet, size_t room);

/*
 * For the packet filled last, if it is full of payload alone: how many more tern_pack_fill would
 * fill with the next bytes of that payload. The second call takes so many off the queue.
 */
uint32_t tern_pack_run_pkts(const struct tern_active_conn *active,
			    const struct tern_packet *packet);
void tern_pack_take_run(struct tern_active_conn *active, const struct tern_packet *packet,
			uint32_t count);

/* Writes the packet's bulk frame, and returns its end. */
static inline uint8_t *tern_pack_write_bulk(const struct tern_packet *packet, uint8_t *at)
{
	const struct tern_tx_item *item = packet->bulk;
	struct tern_bulk bulk = {
		.id = item->id,
		.offset = packet->bulk_offset,
		.len = item->withdrawn ? 0 : packet->bulk_len,
		.withdrawn = item->withdrawn,
	};

	tern_wire_put_bulk_head(&at, &bulk);
	if (bulk.len)
		tern_iov_stream(at, item->iov, item->iov_count, bulk.offset, bulk.len);
	return at + bulk.len;
}

/* Writes the packet's body, for its first sending or a later one. Returns at most its body_len. */
size_t tern_pack_write(const struct tern_packet *packet, uint8_t *body);
