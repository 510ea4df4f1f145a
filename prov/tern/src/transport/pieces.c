#include "transport/pieces.h"

#include "transport/ack.h"
#include "transport/pack.h"
#include "transport/send.h"
#include "transport/sequence.h"

struct reassembly {
	struct tern_list link;
	uint32_t seq;
	uint16_t body_len; /* a packet whose payload is withdrawn shrinks, and starts afresh */
	uint16_t missing;  /* a bit for each piece */
	uint8_t body[];
};

_Static_assert(TERN_BODY_MAX <= 16 * TERN_PIECE_SIZE, "missing has a bit for each piece");

bool tern_pieces_send(struct tern_flow *flow, struct tern_packet *packet, uint16_t flags)
{
	struct tern_link *link = flow->transport->config.link;
	uint8_t body[TERN_BODY_MAX];
	size_t body_len = tern_pack_write(packet, body);
	struct tern_header header;

	tern_ack_fill(flow, &header);
	header.flags |= flags | (packet->records ? TERN_HDR_RECORDS : 0);
	header.seq = packet->seq;
	header.order = packet->order;
	for (size_t offset; (offset = (size_t)packet->next_piece * TERN_PIECE_SIZE) < body_len;
	     packet->next_piece++) {
		struct tern_piece piece = { body_len, packet->next_piece, body + offset,
					    tern_min(body_len - offset, TERN_PIECE_SIZE) };
		size_t size = TERN_HEADER_SIZE + TERN_PIECE_HEAD_SIZE + piece.len;
		struct tern_tx_batch batch;

		if (!link->ops->reserve(link, size, &batch))
			return false;
		header.stamp = tern_send_stamp(flow);
		tern_wire_put_prefix(batch.buf, TERN_PKT_PIECE, size, tern_conn_tx_id(flow->conn));
		tern_wire_put_header(batch.buf, &header);
		tern_wire_put_piece(batch.buf + TERN_HEADER_SIZE, &piece);
		tern_send_reserved(flow, 1, size, size);
	}
	packet->next_piece = 0;
	return true;
}

static struct reassembly *reassembly_of(struct tern_list *link)
{
	return tern_container_of(link, struct reassembly, link);
}

static void discard(struct tern_flow *flow, struct reassembly *reassembly)
{
	flow->transport->held_bytes -= sizeof(*reassembly) + reassembly->body_len;
	tern_list_remove(&reassembly->link);
	free(reassembly);
}

void tern_pieces_clear(struct tern_flow *flow)
{
	tern_list_for_each(link, &flow->rx.pieces)
		discard(flow, reassembly_of(link));
}

static struct reassembly *find_or_start(struct tern_flow *flow, uint32_t seq, uint16_t body_len)
{
	struct tern_transport *transport = flow->transport;
	size_t size = sizeof(struct reassembly) + body_len;
	struct reassembly *entry, *furthest = NULL;
	int count = 0;

	tern_list_for_each(link, &flow->rx.pieces) {
		entry = reassembly_of(link);
		if (entry->seq == seq && entry->body_len == body_len)
			return entry;
		if (entry->seq == seq || tern_sequence_seen(flow, entry->seq))
			discard(flow, entry);
		else if (!count++ || tern_seq_before(furthest->seq, entry->seq))
			furthest = entry;
	}
	if (count >= TERN_REASSEMBLIES_MAX) {
		if (tern_seq_before(furthest->seq, seq))
			return NULL;
		discard(flow, furthest);
	}
	if ((seq != flow->conn->rx_seq && transport->held_bytes + size > TERN_HELD_BYTES_MAX) ||
	    !(entry = malloc(size)))
		return NULL;
	transport->held_bytes += size;
	entry->seq = seq;
	entry->body_len = body_len;
	entry->missing = (1u << (body_len + TERN_PIECE_SIZE - 1) / TERN_PIECE_SIZE) - 1;
	tern_list_append(&flow->rx.pieces, &entry->link);
	return entry;
}

void tern_pieces_receive(struct tern_flow *flow, const struct tern_header *header,
			 const struct tern_piece *piece, const struct tern_rx *rx)
{
	struct reassembly *entry;

	if (tern_sequence_seen(flow, header->seq)) {
		/* Earlier pieces may have completed it, so this says nothing of needless resends.
		 */
		tern_transport_drop(flow->transport, TERN_DROP_DUPLICATE);
		tern_flow_owe(flow, TERN_OWE_ACK);
		return;
	}
	entry = find_or_start(flow, header->seq, piece->body_len);
	if (!entry) {
		if (header->seq == flow->conn->rx_seq && (header->flags & TERN_HDR_RECORDS))
			flow->rx.stalled = true;
		tern_transport_drop(flow->transport, TERN_DROP_NO_ROOM);
		return;
	}
	memcpy(entry->body + (size_t)piece->index * TERN_PIECE_SIZE, piece->data, piece->len);
	entry->missing &= ~(1u << piece->index);
	if (entry->missing)
		return;
	if (tern_wire_check_frames(entry->body, entry->body_len, header->flags))
		tern_sequence_receive(flow, header, entry->body, entry->body_len, rx);
	else
		tern_transport_drop(flow->transport, TERN_DROP_MALFORMED);
	discard(flow, entry);
}
