#include "transport/fragment.h"

#include "transport/ack.h"
#include "transport/output.h"
#include "transport/pack.h"
#include "transport/schedule.h"
#include "transport/sequence.h"

struct reassembly {
	struct tern_list link;
	uint32_t seq;
	uint16_t body_len; /* a packet whose payload is withdrawn shrinks, and starts afresh */
	uint16_t missing;  /* a bit for each fragment */
	uint8_t body[];
};

_Static_assert(TERN_BODY_MAX <= 16 * TERN_FRAGMENT_SIZE(TERN_HEADER_SIZE + TERN_TRAILER_MAX),
	       "missing has a bit for each fragment");

bool tern_fragment_send(struct tern_active_conn *active, struct tern_path *path,
			struct tern_packet *packet, uint16_t flags)
{
	uint32_t overhead = tern_conn_overhead(active->conn);
	size_t step = TERN_FRAGMENT_SIZE(overhead);
	uint8_t body[TERN_BODY_MAX];
	size_t body_len = tern_pack_write(packet, body);
	size_t count = (body_len + step - 1) / step;
	struct tern_header header;

	tern_ack_fill(active, path, &header);
	header.flags |= flags | (packet->records ? TERN_HDR_RECORDS : 0);
	header.seq = packet->seq;
	header.order = packet->order;
	for (; packet->fragments_sent < count; packet->fragments_sent++) {
		/* A short queue drops the end of every burst, so each resend starts further on. */
		size_t index = (packet->fragments_sent + packet->resends) % count;
		struct tern_fragment fragment = { body_len, index, body + index * step,
						  tern_min(body_len - index * step, step) };
		uint32_t len = TERN_FRAGMENT_HEAD_SIZE + fragment.len;
		struct tern_output output;

		if (!tern_output_reserve(&output, active, path, overhead + len))
			return false;
		header.stamp = tern_output_stamp(path, active->transport->now_ns);
		tern_wire_put_fragment(tern_output_body(&output, output.room.buf), &fragment);
		tern_output_finish(&output, output.room.buf, TERN_PKT_FRAGMENT, &header, len);
		tern_output_send(&output, active, &path->info->dest, 1, output.size);
	}
	packet->fragments_sent = 0;
	return true;
}

static struct reassembly *reassembly_of(struct tern_list *link)
{
	return tern_container_of(link, struct reassembly, link);
}

static void discard(struct tern_active_conn *active, struct reassembly *reassembly)
{
	tern_list_remove(&reassembly->link);
	tern_sequence_free(active->transport, reassembly,
			   sizeof(*reassembly) + reassembly->body_len);
}

void tern_fragment_clear(struct tern_active_conn *active)
{
	tern_list_for_each(link, &active->fragment.reassemblies)
		discard(active, reassembly_of(link));
}

static struct reassembly *find_or_start(struct tern_active_conn *active, uint32_t seq,
					uint16_t body_len)
{
	size_t step = TERN_FRAGMENT_SIZE(tern_conn_overhead(active->conn));
	struct reassembly *entry, *furthest = NULL;
	int count = 0;

	tern_list_for_each(link, &active->fragment.reassemblies) {
		entry = reassembly_of(link);
		if (entry->seq == seq && entry->body_len == body_len)
			return entry;
		if (entry->seq == seq || tern_sequence_seen(active, entry->seq))
			discard(active, entry);
		else if (!count++ || tern_seq_before(furthest->seq, entry->seq))
			furthest = entry;
	}
	if (count >= TERN_REASSEMBLIES_MAX) {
		if (tern_seq_before(furthest->seq, seq))
			return NULL;
		discard(active, furthest);
	}
	entry = tern_sequence_alloc(active->transport, sizeof(*entry) + body_len,
				    seq == active->conn->rx_seq);
	if (!entry)
		return NULL;
	entry->seq = seq;
	entry->body_len = body_len;
	entry->missing = (1u << (body_len + step - 1) / step) - 1;
	tern_list_append(&active->fragment.reassemblies, &entry->link);
	return entry;
}

void tern_fragment_receive(struct tern_active_conn *active, struct tern_path *path,
			   const struct tern_header *header, const struct tern_fragment *fragment,
			   const struct tern_rx *rx)
{
	struct reassembly *entry;

	if (tern_sequence_seen(active, header->seq)) {
		/* Earlier fragments may have completed it, so this is no spurious resend. */
		tern_transport_drop(active->transport, TERN_DROP_DUPLICATE);
		tern_ack_soon(active, path);
		return;
	}
	entry = find_or_start(active, header->seq, fragment->body_len);
	if (!entry) {
		tern_sequence_refuse(active, header);
		return;
	}
	memcpy(entry->body + (size_t)fragment->index *
				     TERN_FRAGMENT_SIZE(tern_conn_overhead(active->conn)),
	       fragment->data, fragment->len);
	entry->missing &= ~(1u << fragment->index);
	if (entry->missing)
		return;
	if (tern_wire_check_frames(entry->body, entry->body_len, header->flags))
		tern_sequence_receive(active, path, header, entry->body, entry->body_len, rx);
	else
		tern_transport_drop(active->transport, TERN_DROP_MALFORMED);
	discard(active, entry);
}
