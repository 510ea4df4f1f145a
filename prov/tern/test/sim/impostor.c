#include "sim/impostor.h"

#include "transport/state.h"

void sim_impostor_open(void)
{
	sim_impostor_open_with_rails(0);
}

void sim_impostor_open_with_rails(uint8_t rails)
{
	sim_open(1, 2);
	sim_host(0)->rail_count = rails;
	sim_start_all(NULL);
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

void sim_impostor_send(uint8_t type, const struct tern_header *header, const void *body, size_t len)
{
	const struct tern_conn *conn = sim_impostor_conn();

	if (!conn)
		return;

	struct sim_datagram *packet =
		sim_datagram_new(sim_host(1), sim_host(0), NULL, TERN_HEADER_SIZE + len);

	tern_wire_put_prefix(packet->data, type, packet->len,
			     tern_wire_pair_id(conn->local_id, conn->remote_id));
	tern_wire_put_header(packet->data, header);
	memcpy(packet->data + TERN_HEADER_SIZE, body, len);
	sim_network_forge(packet);
	sim_run_for(sim_network.delay_ns + 5 * TERN_US);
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
