#include "transport/peer.h"

#include <stdlib.h>

#include "util/hash.h"

#define BUCKETS_MIN 16

static uint32_t *bucket_of(const struct tern_peer_table *table, const struct tern_addr *addr)
{
	return &table->buckets[tern_hash_bytes(addr, sizeof(*addr), table->seed) &
			       (table->bucket_count - 1)];
}

static void chain(struct tern_peer_table *table, struct tern_peer *peer)
{
	uint32_t *bucket = bucket_of(table, &peer->dest.addr);

	peer->hash_next = *bucket;
	*bucket = peer->slot + 1;
}

/* Without memory the old buckets stay, and still work. */
static void rehash(struct tern_peer_table *table, uint32_t bucket_count)
{
	uint32_t *buckets = calloc(bucket_count, sizeof(*buckets));

	if (!buckets)
		return;
	free(table->buckets);
	table->buckets = buckets;
	table->bucket_count = bucket_count;
	for (uint32_t slot = 0; slot < tern_peer_slots(table); slot++) {
		struct tern_peer *peer = tern_peer_at(table, slot);

		if (peer)
			chain(table, peer);
	}
}

struct tern_peer *tern_peer_find(const struct tern_peer_table *table, const struct tern_addr *addr)
{
	for (uint32_t entry = table->count ? *bucket_of(table, addr) : 0; entry;) {
		struct tern_peer *peer = tern_peer_at(table, entry - 1);

		if (!memcmp(&peer->dest.addr, addr, sizeof(*addr)))
			return peer;
		entry = peer->hash_next;
	}
	return NULL;
}

static bool add_chunks(struct tern_peer_table *table)
{
	uint32_t count = table->chunk_count ? 2 * table->chunk_count : 1;
	struct tern_peer_chunk *chunks;

	if (tern_peer_slots(table) > TERN_SLOT_MASK)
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
static struct tern_peer_chunk *chunk_with_room(struct tern_peer_table *table)
{
	struct tern_peer_chunk *chunk;

	while (table->first_with_room < table->chunk_count &&
	       table->chunks[table->first_with_room].used == UINT64_MAX)
		table->first_with_room++;
	if (table->first_with_room == table->chunk_count && !add_chunks(table))
		return NULL;
	chunk = &table->chunks[table->first_with_room];
	if (!chunk->peers)
		chunk->peers = malloc(TERN_CHUNK_PEERS * table->peer_size);
	return chunk->peers ? chunk : NULL;
}

static void shrink(struct tern_peer_table *table)
{
	if (!table->count) {
		free(table->chunks);
		free(table->buckets);
		*table = (struct tern_peer_table){ .peer_size = table->peer_size,
						   .seed = table->seed };
	} else if (table->bucket_count > BUCKETS_MIN && table->count < table->bucket_count / 8) {
		rehash(table, table->bucket_count / 2);
	}
}

struct tern_peer *tern_peer_add(struct tern_peer_table *table, const struct tern_addr *addr)
{
	struct tern_peer_chunk *chunk;
	struct tern_peer *peer;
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
	peer = memset(chunk->peers + index * table->peer_size, 0, table->peer_size);
	peer->slot = table->first_with_room * TERN_CHUNK_PEERS + index;
	peer->dest.addr = *addr;
	chain(table, peer);
	table->count++;
	return peer;
}

void tern_peer_remove(struct tern_peer_table *table, struct tern_peer *peer)
{
	uint32_t chunk_index = peer->slot / TERN_CHUNK_PEERS;
	struct tern_peer_chunk *chunk = &table->chunks[chunk_index];
	uint32_t *entry = bucket_of(table, &peer->dest.addr);

	while (*entry != peer->slot + 1)
		entry = &tern_peer_at(table, *entry - 1)->hash_next;
	*entry = peer->hash_next;

	chunk->used &= ~(UINT64_C(1) << peer->slot % TERN_CHUNK_PEERS);
	if (!chunk->used) {
		free(chunk->peers);
		chunk->peers = NULL;
	}
	table->first_with_room = tern_min(table->first_with_room, chunk_index);
	table->count--;
	shrink(table);
}
