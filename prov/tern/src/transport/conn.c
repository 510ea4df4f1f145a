#include "transport/conn.h"

#include <stdlib.h>

#include "util/hash.h"

#define BUCKETS_MIN 16

static uint32_t *bucket_of(const struct tern_conn_table *table, const struct tern_addr *addr)
{
	return &table->buckets[tern_hash_bytes(addr, sizeof(*addr), table->seed) &
			       (table->bucket_count - 1)];
}

static void chain(struct tern_conn_table *table, struct tern_conn *conn)
{
	uint32_t *bucket = bucket_of(table, &conn->path_info.dest.addr);

	conn->hash_next = *bucket;
	*bucket = conn->channel.slot + 1;
}

/* Without memory the old buckets stay, and still work. */
static void rehash(struct tern_conn_table *table, uint32_t bucket_count)
{
	uint32_t *buckets = calloc(bucket_count, sizeof(*buckets));

	if (!buckets)
		return;
	free(table->buckets);
	table->buckets = buckets;
	table->bucket_count = bucket_count;
	for (uint32_t slot = 0; slot < tern_conn_slots(table); slot++) {
		struct tern_conn *conn = tern_conn_at(table, slot);

		if (conn)
			chain(table, conn);
	}
}

struct tern_conn *tern_conn_find(const struct tern_conn_table *table, const struct tern_addr *addr)
{
	for (uint32_t entry = table->count ? *bucket_of(table, addr) : 0; entry;) {
		struct tern_conn *conn = tern_conn_at(table, entry - 1);

		if (!memcmp(&conn->path_info.dest.addr, addr, sizeof(*addr)))
			return conn;
		entry = conn->hash_next;
	}
	return NULL;
}

static bool add_chunks(struct tern_conn_table *table)
{
	uint32_t count = table->chunk_count ? 2 * table->chunk_count : 1;
	struct tern_conn_chunk *chunks;

	if (tern_conn_slots(table) > TERN_SLOT_MASK)
		return false;
	chunks = realloc(table->chunks, count * sizeof(*chunks));
	if (!chunks)
		return false;
	memset(chunks + table->chunk_count, 0, (count - table->chunk_count) * sizeof(*chunks));
	table->chunks = chunks;
	table->chunk_count = count;
	return true;
}

/* The lowest, so that the higher chunks empty and are freed. */
static struct tern_conn_chunk *chunk_with_room(struct tern_conn_table *table)
{
	struct tern_conn_chunk *chunk;

	while (table->first_with_room < table->chunk_count &&
	       table->chunks[table->first_with_room].used == UINT64_MAX)
		table->first_with_room++;
	if (table->first_with_room == table->chunk_count && !add_chunks(table))
		return NULL;
	chunk = &table->chunks[table->first_with_room];
	if (!chunk->conns)
		chunk->conns = malloc(TERN_CHUNK_CONNS * table->conn_size);
	return chunk->conns ? chunk : NULL;
}

static void shrink(struct tern_conn_table *table)
{
	if (!table->count) {
		free(table->chunks);
		free(table->buckets);
		*table = (struct tern_conn_table){ .conn_size = table->conn_size,
						   .seed = table->seed };
	} else if (table->bucket_count > BUCKETS_MIN && table->count < table->bucket_count / 8) {
		rehash(table, table->bucket_count / 2);
	}
}

struct tern_conn *tern_conn_add(struct tern_conn_table *table, const struct tern_addr *addr)
{
	struct tern_conn_chunk *chunk;
	struct tern_conn *conn;
	uint32_t index;

	if (table->count >= table->bucket_count)
		rehash(table, tern_max(2 * table->bucket_count, BUCKETS_MIN));
	chunk = table->buckets ? chunk_with_room(table) : NULL;
	if (!chunk) {
		shrink(table);
		return NULL;
	}
	index = __builtin_ctzll(~chunk->used);
	chunk->used |= UINT64_C(1) << index;
	conn = memset(chunk->conns + index * table->conn_size, 0, table->conn_size);
	conn->channel.slot = table->first_with_room * TERN_CHUNK_CONNS + index;
	conn->path_info.dest.addr = *addr;
	chain(table, conn);
	table->count++;
	return conn;
}

bool tern_conn_reserve_session(struct tern_conn_table *table, const struct tern_conn *conn)
{
	struct tern_conn_chunk *chunk = &table->chunks[conn->channel.slot / TERN_CHUNK_CONNS];

	if (!chunk->sessions)
		chunk->sessions = malloc(TERN_CHUNK_CONNS * sizeof(*chunk->sessions));
	return chunk->sessions;
}

void tern_conn_remove(struct tern_conn_table *table, struct tern_conn *conn)
{
	uint32_t chunk_index = conn->channel.slot / TERN_CHUNK_CONNS;
	struct tern_conn_chunk *chunk = &table->chunks[chunk_index];
	uint32_t *entry = bucket_of(table, &conn->path_info.dest.addr);

	while (*entry != conn->channel.slot + 1)
		entry = &tern_conn_at(table, *entry - 1)->hash_next;
	*entry = conn->hash_next;

	chunk->used &= ~(UINT64_C(1) << conn->channel.slot % TERN_CHUNK_CONNS);
	if (!chunk->used) {
		free(chunk->conns);
		free(chunk->sessions);
		*chunk = (struct tern_conn_chunk){ 0 };
	}
	table->first_with_room = tern_min(table->first_with_room, chunk_index);
	table->count--;
	shrink(table);
}
