/*
 * A connection is what is kept for each peer's address even while it is idle. The table finds one
 * by the slot in a connection id, or by its address.
 */
#pragma once
#include "transport/path.h"
#include "transport/session.h"
#include "transport/transport.h"

enum tern_conn_state {
	TERN_CONN_UNCONNECTED,
	TERN_CONN_CONNECTING,
	/* From here on there is a connection. */
	TERN_CONN_CONNECTED,
	TERN_CONN_RETIRING, /* we asked to end it, and send no data until the answer */
	TERN_CONN_CLOSING,  /* we said goodbye */
};

/*
 * With the state of the channel's user, it must fit the 256 bytes that an idle peer may cost. A
 * unit's name says who writes a field, once lifecycle has initialised it.
 */
struct tern_conn {
	/* lifecycle */
	uint64_t local_id, remote_id;
	uint64_t incarnation;	/* of the connected peer */
	uint32_t idle_since_ms; /* when it was last active, modulo 2^32 */
	uint8_t state;
	uint8_t features;	/* TERN_FEATURE_* that both ends of the connection have */
	uint8_t trailer_size;	/* after the body of each packet that has a header */
	uint8_t advertised_kib; /* the window to assume when traffic resumes */

	uint32_t tx_seq, rx_seq;     /* sent: the next to send; sequence: the cumulative ack */
	uint16_t tx_order, rx_order; /* likewise */
	struct tern_path_info path_info;
	uint32_t hash_next;
	struct tern_traffic traffic;

	/* offer */
	uint64_t spare_id;	   /* ours for the next connection, or 0; never used for two */
	struct tern_offer *offers; /* newest first */

	/* close */
	uint16_t retire_attempt; /* our latest */
	uint16_t retire_refused; /* the peer's latest that we refused */

	/* lifecycle */
	uint8_t context_index; /* the connected peer's, in its scalable endpoint */

	/* lifecycle */
	uint8_t cipher;	    /* of the last connection: enum tern_cipher_id */
	bool encrypted : 1; /* it is connected, and has a session */

	/* handshake */
	bool unconfirmed : 1; /* the peer may still lack our proof of the key */

	/* shortcut_calls */
	bool on_shortcut : 1;

	/* keepalive */
	bool kept_alive : 1;

	struct tern_channel channel; /* last: its user's state follows */
};

#define TERN_CHUNK_CONNS 64

struct tern_conn_chunk {
	uint64_t used;		       /* a bit for each slot */
	char *conns;		       /* NULL while none is used */
	struct tern_session *sessions; /* by slot too; NULL until one is needed */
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

/* Apart from the connection, so that an endpoint whose peers do not encrypt pays nothing for it. */
static inline struct tern_session *tern_conn_session(const struct tern_conn_table *table,
						     const struct tern_conn *conn)
{
	uint32_t slot = conn->channel.slot;

	return &table->chunks[slot / TERN_CHUNK_CONNS].sessions[slot % TERN_CHUNK_CONNS];
}

static inline bool tern_conn_connected(const struct tern_conn *conn)
{
	return conn->state >= TERN_CONN_CONNECTED;
}

/* It has exchanged so few packets that we know little of it. */
static inline bool tern_conn_is_new(const struct tern_conn *conn)
{
	return conn->traffic.rx_pkts < 4;
}

/* What a packet of this connection takes besides its body. */
static inline uint32_t tern_conn_overhead(const struct tern_conn *conn)
{
	return TERN_HEADER_SIZE + conn->trailer_size;
}

/* The id on the packets that we send it. */
static inline uint64_t tern_conn_tx_id(const struct tern_conn *conn)
{
	return tern_wire_pair_id(conn->remote_id, conn->local_id);
}

/* Whether it is connected, and its peer's packets have this id. */
static inline bool tern_conn_has_rx_id(const struct tern_conn *conn, uint64_t id)
{
	return tern_conn_connected(conn) &&
	       id == tern_wire_pair_id(conn->local_id, conn->remote_id);
}

struct tern_conn *tern_conn_find(const struct tern_conn_table *table, const struct tern_addr *addr);

/* A zeroed entry for a new address. NULL without memory, or with all 2^22 slots in use. */
struct tern_conn *tern_conn_add(struct tern_conn_table *table, const struct tern_addr *addr);

/* Makes room for the connection's session, for as long as it exists. False without memory. */
bool tern_conn_reserve_session(struct tern_conn_table *table, const struct tern_conn *conn);

/* A table that has emptied owns no memory. */
void tern_conn_remove(struct tern_conn_table *table, struct tern_conn *conn);
