/* Hand-made packets from host 1 to host 0, with the id of their connection. */
#pragma once
#include "ops/record.h"
#include "sim/script.h"
#include "transport/conn.h"

/* Opens a world in which the two have connected, and then takes host 1's place. */
void sim_impostor_open(void);

/* Likewise, and host 0 has so many rails. If they encrypt, the impostor has their session. */
void sim_impostor_open_with(uint8_t rails, bool encrypted);

/* What host 0 knows of the connection, or NULL once that has ended. */
const struct tern_conn *sim_impostor_conn(void);

/* The header of the packet that is next in line, and that acknowledges everything. */
struct tern_header sim_impostor_header(void);

/* Each gives host 0 the time to read the packet, and does nothing if the connection has ended. */
void sim_impostor_send(uint8_t type, const struct tern_header *header, const void *body,
		       size_t len);
void sim_impostor_send_record(struct tern_header header, const struct tern_record *record);
void sim_impostor_send_bulk(struct tern_header header, const struct tern_bulk *bulk);

#define SIM_JOINED_MAX 8

/* Packets sent between these two calls arrive as GRO joins them, less cut_bytes at the end. */
void sim_impostor_start_joining(void);
void sim_impostor_send_joined(uint32_t cut_bytes, uint32_t rx_flags);
