/*
 * The connection table: what is kept for each peer's address even while nothing moves. An entry is
 * found by the slot in a connection id, or by its address.
 */
#pragma once
#include "transport/rtt.h"
#include "transport/transport.h"
#include "transport/wire.h"

enum tern_conn_state {
	TERN_CONN_UNCONNECTED,
	TERN_CONN_CONNECTING,
	/* From here on there is a connection. */
	TERN_CONN_CONNECTED,
	TERN_CONN_RETIRING, /* we asked to end it, and send no data until the answer */
	TERN_CONN_LEAVING,  /* we said goodbye */
};

/* With the state of the channel's user, it must fit the 256 bytes that an idle peer may cost. */
struct tern_conn {
	uint64_t local_id, remote_id;
	uint32_t tx_seq, rx_seq; /* the next to send; the cumulative ack */
	uint16_t tx_order, rx_order;
	uint16_t mtu, mtu_limit; /* the datagram size in use; the most that both ends take */
	struct tern_rtt rtt;
	uint8_t state;
	uint8_t features;    /* TERN_FEATURE_* that both ends of the connection have */
	bool unconfirmed;    /* the peer may still lack our proof of the key */
	uint8_t advised_kib; /* what the next flow may assume of the peer's receive queue */
	struct tern_traffic traffic;
	struct tern_dest dest;

	uint32_t hash_next;
	uint64_t spare_id;	   /* ours for the next connection, or 0; never serves two */
	uint64_t incarnation;	   /* of the connected peer */
	struct tern_offer *offers; /* newest first */
	float resume_window;
	uint32_t rested_at_ms; /* when its flow ended, modulo 2^32 */
	uint16_t retire_attempt,
		retire_refused; /* our latest; the latest of theirs that we refused */

	struct tern_channel channel; /* last: its user's state follows */
};

#define TERN_CHUNK_CONNS 64

struct tern_conn_chunk {
	uint64_t used; /* a bit for each slot */
	char *conns;   /* NULL while none is used */
};

struct tern_conn_table {
	struct tern_conn_chunk *chunks;
	uint32_t chunk_count, first_with_room;
	uint32_t *buckets; /* slot + 1, or 0 */
	uint32_t bucket_count, count;
	size_t conn_size;
	uint64_t seed;
};

static inline uint32_t tern_conn_slots(const struct tern_conn_table *table)
{
	return table->chunk_count * TERN_CHUNK_CONNS;
}

/* NULL unless the slot, which may come from the wire, is in use. */
static inline struct tern_conn *tern_conn_at(const struct tern_conn_table *table, uint32_t slot)
{
	const struct tern_conn_chunk *chunk;

	if (slot >= tern_conn_slots(table))
		return NULL;
	chunk = &table->chunks[slot / TERN_CHUNK_CONNS];
	slot %= TERN_CHUNK_CONNS;
	return chunk->used >> slot & 1 ? (void *)(chunk->conns + slot * table->conn_size) : NULL;
}

static inline bool tern_conn_connected(const struct tern_conn *conn)
{
	return conn->state >= TERN_CONN_CONNECTED;
}

/* It has exchanged so few packets that we know little of it. */
static inline bool tern_conn_is_newcomer(const struct tern_conn *conn)
{
	return conn->traffic.rx_pkts < 4;
}

/* The id on the packets that we send it. */
static inline uint64_t tern_conn_tx_id(const struct tern_conn *conn)
{
	return tern_wire_pair_id(conn->remote_id, conn->local_id);
}

struct tern_conn *tern_conn_find(const struct tern_conn_table *table, const struct tern_addr *addr);

/* A zeroed peer for a new address. NULL without memory, or with all 2^22 slots in use. */
struct tern_conn *tern_conn_add(struct tern_conn_table *table, const struct tern_addr *addr);

/* A table that has emptied owns no memory. */
void tern_conn_remove(struct tern_conn_table *table, struct tern_conn *conn);
