/*
 * The one way out. A caller reserves room on a path, writes a packet's body where
 * tern_output_body says, finishes it before it starts the next, and sends. A finished packet is
 * never changed.
 */
#pragma once
#include "transport/seal.h"

/* Room in a link for packets of one connection. */
struct tern_output {
	struct tern_tx_batch room;
	uint64_t id;
	uint32_t size; /* of every datagram but the last */
	/* Both are NULL unless the connection is encrypted. */
	struct tern_seal *seal;
	uint8_t *plain;
};

/* False if the link is full, or memory is short. */
static inline bool tern_output_reserve(struct tern_output *output, struct tern_active_conn *active,
				       const struct tern_path *path, uint32_t size)
{
	const struct tern_conn *conn = active->conn;

	output->seal = NULL;
	output->plain = NULL;
	if (conn->encrypted) {
		output->seal = tern_seal_of(active);
		output->plain = active->transport->tx_plain;
		if (tern_unlikely(!output->seal))
			return false;
	}
	output->id = tern_conn_tx_id(conn);
	output->size = size;
	path->link->tx_local = path->info->dest.local;
	return path->link->ops->reserve(path->link, size, &output->room);
}

/*
 * Where to write a packet in the clear. One that will be sealed reaches the link's memory only by
 * being sealed, since the kernel or a device may still read what lay there before.
 */
static inline uint8_t *tern_output_draft(const struct tern_output *output, uint8_t *packet)
{
	return output->seal ? output->plain : packet;
}

static inline uint8_t *tern_output_body(const struct tern_output *output, uint8_t *packet)
{
	return tern_output_draft(output, packet) + TERN_HEADER_SIZE;
}

/* Puts the prefix, the header and any seal around a body. Returns the packet's length. */
static inline uint32_t tern_output_finish(const struct tern_output *output, uint8_t *packet,
					  uint8_t type, const struct tern_header *header,
					  uint32_t body_len)
{
	uint32_t len = TERN_HEADER_SIZE + body_len + (output->seal ? TERN_SEAL_SIZE : 0);

	tern_wire_put_prefix(packet, type | (output->seal ? TERN_PKT_SEALED : 0), len, output->id);
	tern_wire_put_header(tern_output_draft(output, packet), header);
	if (output->seal)
		tern_seal_packet(output->seal, packet, output->plain, len);
	return len;
}

/* Sends and counts the first count packets of the reservation. */
static inline void tern_output_send(const struct tern_output *output,
				    struct tern_active_conn *active, struct tern_dest *dest,
				    uint32_t count, uint32_t last_len)
{
	struct tern_link *link = active->path.link;

	link->ops->send(link, dest, count, last_len);
	TERN_COUNT_TRAFFIC(active, tx_pkts, count);
	TERN_COUNT_TRAFFIC(active, tx_bytes, (uint64_t)(count - 1) * output->size + last_len);
}

/* The time, but never the same twice on one path. */
static inline uint64_t tern_output_stamp(struct tern_path *path, uint64_t now_ns)
{
	return path->output.last_stamp =
		       tern_max(path->output.last_stamp + 1, now_ns >> TERN_STAMP_SHIFT);
}

/* Uses up the next stamps, for the followers of a run. */
static inline void tern_output_take_stamps(struct tern_path *path, uint32_t count)
{
	path->output.last_stamp += count;
}

/* The latest stamp was on a packet that the peer will echo. */
static inline void tern_output_expect_echo(struct tern_path *path)
{
	if (path->output.echoable_stamp == path->loss.echo_stamp)
		path->output.awaited_stamp = path->output.last_stamp;
	path->output.echoable_stamp = path->output.last_stamp;
}

/*
 * Finishes and sends a packet of the handshake, a refusal or a reset, which have no header and are
 * not counted. packet has room for the prefix and, with a proof, for a MAC at its end; a hello with
 * a key share has one before that too. False if the link is full.
 */
bool tern_output_headerless(struct tern_transport *transport, struct tern_dest *dest, uint8_t type,
			    uint64_t id, uint8_t *packet, size_t len,
			    const struct tern_auth_context *proof);
