/* Packing: which queued frames go into the next packet, and the bytes that they make. */
#pragma once
#include "transport/stall.h"
#include "util/iov.h"

/* These implement queue, unqueue and grant of struct tern_channel_ops. */
void tern_pack_queue(struct tern_flow *flow, struct tern_tx_item *item, bool urgent);
void tern_pack_unqueue(struct tern_flow *flow, struct tern_tx_item *item);
void tern_pack_set_limit(struct tern_flow *flow, struct tern_tx_item *item, uint64_t limit);

/* Whether the queues hold anything that the peer can take. */
static inline bool tern_pack_sendable(const struct tern_flow *flow)
{
	if (tern_unlikely(flow->tx.peer_stalled))
		return tern_stall_payload_waits(flow);
	return tern_flow_has_queued(flow);
}

/* Takes frames off the flow's queues, for a body of at most room bytes. Some must be sendable. */
void tern_pack_fill(struct tern_flow *flow, struct tern_packet *packet, size_t room);

/*
 * For the packet filled last, if it is full of payload alone: how many more tern_pack_fill would
 * fill with the next bytes of that payload. The second call takes so many off the queue.
 */
uint32_t tern_pack_run_pkts(const struct tern_flow *flow, const struct tern_packet *packet);
void tern_pack_take_run(struct tern_flow *flow, const struct tern_packet *packet, uint32_t count);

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
