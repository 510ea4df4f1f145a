#include "sim/impostor.h"

#include "transport/seal.h"

/* The datagram that packets are being joined into. */
static struct {
	bool open;
	uint32_t len, packets;
	uint8_t bytes[SIM_JOINED_MAX * TERN_DATAGRAM_MAX];
} joined;

void sim_impostor_open(void)
{
	sim_impostor_open_with(0, false);
}

void sim_impostor_open_with(uint8_t rails, bool encrypted)
{
	struct sim_process_config config = sim_process_defaults();

	config.key = encrypted ? "the job's key" : NULL;
	sim_open(1, 2);
	sim_host(0)->rail_count = rails;
	sim_start_all(&config);
	sim_move(1, 0, 0, 1);
	sim_process_crash(sim_at(1));
}

const struct tern_conn *sim_impostor_conn(void)
{
	const struct sim_process *victim = sim_process_on(sim_host(0));
	const struct tern_conn *conn =
		victim ? tern_conn_find(&victim->transport->conns, &sim_host(1)->addr) : NULL;

	return conn && tern_conn_connected(conn) ? conn : NULL;
}

struct tern_header sim_impostor_header(void)
{
	const struct tern_conn *conn = sim_impostor_conn();

	SIM_CHECK(conn, "the connection has ended");
	return (struct tern_header){ .order = conn->rx_order,
				     .seq = conn->rx_seq,
				     .ack = conn->tx_seq,
				     .window_kib = 1024 };
}

/* In place, as host 1 would have. */
static void seal_as_peer(const struct tern_conn *conn, struct sim_datagram *packet)
{
	struct tern_session session = *tern_conn_session(&sim_at(0)->transport->conns, conn);
	struct tern_seal seal = { .tx_epoch = UINT64_MAX,
				  .cipher = tern_cipher_find(conn->cipher),
				  .session = &session };
	struct sim_datagram *plain = sim_datagram_copy(packet);

	packet->data[1] |= TERN_PKT_SEALED;
	session.tx_side = session.rx_side;
	session.tx_counter = session.rx_counter + joined.packets;
	tern_seal_packet(&seal, packet->data, plain->data, packet->len);
	sim_free(plain);
}

static void deliver(struct sim_datagram *datagram)
{
	sim_network_forge(datagram);
	sim_run_for(sim_network.delay_ns + 5 * TERN_US);
}

void sim_impostor_start_joining(void)
{
	joined.open = true;
}

void sim_impostor_send_joined(uint32_t cut_bytes, uint32_t rx_flags)
{
	uint32_t len = tern_excess(joined.len, cut_bytes);
	struct sim_datagram *datagram;

	joined.open = false;
	joined.len = joined.packets = 0;
	if (!len)
		return;
	datagram = sim_datagram_new(sim_host(1), sim_host(0), joined.bytes, len);
	datagram->flags = rx_flags;
	deliver(datagram);
}

void sim_impostor_send(uint8_t type, const struct tern_header *header, const void *body, size_t len)
{
	const struct tern_conn *conn = sim_impostor_conn();

	if (!conn)
		return;

	struct sim_datagram *packet =
		sim_datagram_new(sim_host(1), sim_host(0), NULL, tern_conn_overhead(conn) + len);

	tern_wire_put_prefix(packet->data, type, packet->len,
			     tern_wire_pair_id(conn->local_id, conn->remote_id));
	tern_wire_put_header(packet->data, header);
	memcpy(packet->data + TERN_HEADER_SIZE, body, len);
	if (conn->encrypted && type >= TERN_PKT_DATA && type <= TERN_PKT_ANSWER)
		seal_as_peer(conn, packet);
	if (!joined.open) {
		deliver(packet);
		return;
	}
	SIM_CHECK(joined.packets++ < SIM_JOINED_MAX, "too many packets are joined");
	memcpy(joined.bytes + joined.len, packet->data, packet->len);
	joined.len += packet->len;
	sim_free(packet);
}

void sim_impostor_send_record(struct tern_header header, const struct tern_record *record)
{
	uint8_t body[TERN_BODY_MAX], *at = body;
	uint8_t *end = tern_record_write(body + TERN_FRAME_HEAD_SIZE, record);

	if (record->payload_len)
		end = mempcpy(end, record->payload, record->payload_len);
	tern_wire_put_frame_head(&at, record->type, end - body - TERN_FRAME_HEAD_SIZE);
	header.flags |= TERN_HDR_RECORDS;
	sim_impostor_send(TERN_PKT_DATA, &header, body, end - body);
}

void sim_impostor_send_bulk(struct tern_header header, const struct tern_bulk *bulk)
{
	uint8_t body[TERN_BODY_MAX], *at = body;

	tern_wire_put_bulk_head(&at, bulk);
	memcpy(at, bulk->data, bulk->len);
	header.flags &= ~TERN_HDR_RECORDS;
	sim_impostor_send(TERN_PKT_DATA, &header, body, TERN_BULK_HEAD_SIZE + bulk->len);
}
