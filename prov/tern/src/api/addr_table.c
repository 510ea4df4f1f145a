#include "api/addr_table.h"

#include <string.h>

#include "util/hash.h"

#define NONE UINT32_MAX
#define WORD_BITS 64
#define FIRST_SIZE 8
#define CAPACITY_MAX (UINT32_C(1) << 31)

struct entry {
	uint32_t next;
	uint8_t name[];
};

static struct entry *entry_at(const struct tern_addr_table *table, uint32_t index)
{
	return (struct entry *)(table->entries + (size_t)index * table->stride);
}

static uint32_t *bucket_of(const struct tern_addr_table *table, const uint8_t *name)
{
	return &table->buckets[tern_hash_bytes(name, table->name_len, table->seed) &
			       (table->bucket_count - 1)];
}

static uint64_t bit_of(uint64_t index)
{
	return UINT64_C(1) << index % WORD_BITS;
}

static size_t words_for(uint32_t entries)
{
	return ((size_t)entries + WORD_BITS - 1) / WORD_BITS;
}

static bool holds(const struct tern_addr_table *table, fi_addr_t index)
{
	return index < table->end && !(table->vacant[index / WORD_BITS] & bit_of(index));
}

static bool lookup(const struct tern_directory *directory, fi_addr_t index, struct tern_addr *addr)
{
	const struct tern_addr_table *table =
		tern_container_of(directory, struct tern_addr_table, directory);

	if (!holds(table, index))
		return false;
	*addr = (struct tern_addr){ 0 };
	memcpy(addr->bytes, entry_at(table, index)->name, table->name_len);
	return true;
}

static fi_addr_t reverse(const struct tern_directory *directory, const struct tern_addr *addr)
{
	const struct tern_addr_table *table =
		tern_container_of(directory, struct tern_addr_table, directory);
	fi_addr_t lowest = FI_ADDR_NOTAVAIL;

	if (!table->count)
		return lowest;
	for (uint32_t i = *bucket_of(table, addr->bytes); i != NONE; i = entry_at(table, i)->next)
		if (i < lowest && !memcmp(entry_at(table, i)->name, addr->bytes, table->name_len))
			lowest = i;
	return lowest;
}

void tern_addr_table_init(struct tern_addr_table *table, uint32_t name_len, uint64_t seed)
{
	const uint32_t align = _Alignof(struct entry);

	*table = (struct tern_addr_table){
		.directory = { .lookup = lookup, .reverse = reverse, .changes = &table->changes },
		.name_len = name_len,
		.stride = sizeof(struct entry) + (name_len + align - 1) / align * align,
		.seed = seed,
	};
}

void tern_addr_table_fini(struct tern_addr_table *table)
{
	free(table->entries);
	free(table->vacant);
	free(table->buckets);
}

static void chain(struct tern_addr_table *table, uint32_t index)
{
	struct entry *entry = entry_at(table, index);
	uint32_t *bucket = bucket_of(table, entry->name);

	entry->next = *bucket;
	*bucket = index;
}

static bool grow_entries(struct tern_addr_table *table)
{
	uint32_t capacity =
		tern_min(table->capacity + tern_max(table->capacity / 4, FIRST_SIZE), CAPACITY_MAX);
	size_t old_words = words_for(table->capacity), words = words_for(capacity);
	void *grown;

	if (capacity == table->capacity)
		return false;
	grown = reallocarray(table->entries, capacity, table->stride);
	if (!grown)
		return false;
	table->entries = grown;
	grown = reallocarray(table->vacant, words, sizeof(uint64_t));
	if (!grown)
		return false;
	table->vacant = grown;
	memset(table->vacant + old_words, 0, (words - old_words) * sizeof(uint64_t));
	table->capacity = capacity;
	return true;
}

static bool grow_buckets(struct tern_addr_table *table)
{
	uint32_t count = table->bucket_count ? 2 * table->bucket_count : FIRST_SIZE;
	uint32_t *buckets = reallocarray(table->buckets, count, sizeof(*buckets));

	if (!buckets)
		return false;
	for (uint32_t i = 0; i < count; i++)
		buckets[i] = NONE;
	table->buckets = buckets;
	table->bucket_count = count;
	for (uint32_t index = 0; index < table->end; index++)
		if (holds(table, index))
			chain(table, index);
	return true;
}

static uint32_t take_index(struct tern_addr_table *table)
{
	uint32_t index;

	if (table->count == table->end)
		return table->end++;
	while (!table->vacant[table->first_vacant_word])
		table->first_vacant_word++;
	index = table->first_vacant_word * WORD_BITS +
		__builtin_ctzll(table->vacant[table->first_vacant_word]);
	table->vacant[table->first_vacant_word] &= ~bit_of(index);
	return index;
}

fi_addr_t tern_addr_table_insert(struct tern_addr_table *table, const struct tern_addr *addr)
{
	uint32_t index;

	if ((table->count == table->capacity && !grow_entries(table)) ||
	    (table->count == table->bucket_count && !grow_buckets(table)))
		return FI_ADDR_NOTAVAIL;
	index = take_index(table);
	memcpy(entry_at(table, index)->name, addr->bytes, table->name_len);
	chain(table, index);
	table->count++;
	table->changes++;
	return index;
}

bool tern_addr_table_remove(struct tern_addr_table *table, fi_addr_t index)
{
	uint32_t word = index / WORD_BITS, *link;

	if (!holds(table, index))
		return false;
	link = bucket_of(table, entry_at(table, index)->name);
	while (*link != index)
		link = &entry_at(table, *link)->next;
	*link = entry_at(table, index)->next;
	if (table->count-- == table->end || word < table->first_vacant_word)
		table->first_vacant_word = word;
	table->vacant[word] |= bit_of(index);
	table->changes++;
	return true;
}
