#include "api/shared_table.h"

#include <string.h>
#include <sys/mman.h>

#include "api/fid.h"
#include "progress/descriptors.h"
#include "util/cancel.h"

#define MAGIC UINT64_C(0x3176616e726574) /* "ternav1"; another layout needs another */
#define BUCKETS_MIN (UINT32_C(1) << 14)
#define FIRST_ENTRIES 256
#define NAME_WORDS (TERN_ADDR_MAX / sizeof(uint32_t))

/* A search gives up once writers have disturbed it this often, since it must not wait. */
#define SEARCHES_MAX 64

/* The file holds the header, the buckets and the entries. A link is an index plus one, or 0. */
struct tern_shared_header {
	_Atomic uint32_t changes;
	uint32_t bucket_count;
	uint64_t magic;
	_Atomic uint32_t end;	   /* no entry from here on has been used */
	_Atomic uint32_t changing; /* a link to the entry that the writer is at */
	uint32_t count;
	uint32_t first_vacant; /* none before it is */
};

struct tern_shared_entry {
	_Atomic uint32_t version; /* odd while it holds an address */
	_Atomic uint32_t next;
	_Atomic uint32_t name[NAME_WORDS];
};

static size_t bytes_for(uint32_t bucket_count, uint32_t entries)
{
	return sizeof(struct tern_shared_header) + bucket_count * sizeof(uint32_t) +
	       entries * sizeof(struct tern_shared_entry);
}

/* Only as far as the file really holds entries. */
uint32_t tern_shared_table_end(struct tern_shared_table *table)
{
	uint32_t end = table->header->end, allocated = table->allocated;

	if (end > allocated) {
		allocated = tern_min(tern_excess(tern_av_file_size(&table->file),
						 bytes_for(table->bucket_count, 0)) /
					     sizeof(struct tern_shared_entry),
				     TERN_SHARED_TABLE_LIMIT);
		table->allocated = allocated;
	}
	return tern_min(end, allocated);
}

static bool is_held(const struct tern_shared_entry *entry)
{
	return entry->version & 1;
}

/* False unless the entry held this address throughout. */
static bool read_name(const struct tern_shared_entry *entry, struct tern_addr *addr)
{
	uint32_t version = entry->version, words[NAME_WORDS];

	for (size_t i = 0; i < NAME_WORDS; i++)
		words[i] = entry->name[i];
	memcpy(addr->bytes, words, sizeof(words));
	return version & 1 && entry->version == version;
}

static _Atomic uint32_t *bucket_of(const struct tern_shared_table *table,
				   const struct tern_addr *addr)
{
	return &table->buckets[tern_hash_bytes(addr->bytes, table->device->name_len, MAGIC) &
			       (table->bucket_count - 1)];
}

static struct tern_shared_table *table_of(const struct tern_directory *directory)
{
	return tern_container_of(directory, struct tern_shared_table, directory);
}

static bool lookup(const struct tern_directory *directory, fi_addr_t index, struct tern_addr *addr)
{
	struct tern_shared_table *table = table_of(directory);
	struct tern_addr stored;

	return index < tern_shared_table_end(table) && read_name(&table->entries[index], &stored) &&
	       !tern_device_import(table->device, stored.bytes, table->device->name_len, addr);
}

static fi_addr_t search(struct tern_shared_table *table, const struct tern_addr *addr)
{
	uint32_t link = *bucket_of(table, addr), end = tern_shared_table_end(table);
	struct tern_addr stored;

	for (uint32_t left = end; left && link - 1 < end; left--) {
		if (read_name(&table->entries[link - 1], &stored) &&
		    !memcmp(&stored, addr, table->device->name_len))
			return link - 1;
		link = table->entries[link - 1].next;
	}
	return FI_ADDR_NOTAVAIL;
}

/* An entry that is removed and used again leads a search that stands on it into another chain. */
static fi_addr_t reverse(const struct tern_directory *directory, const struct tern_addr *addr)
{
	struct tern_shared_table *table = table_of(directory);

	for (int i = 0; i < SEARCHES_MAX; i++) {
		uint32_t changes = table->header->changes;
		fi_addr_t index = search(table, addr);

		if (index != FI_ADDR_NOTAVAIL || changes == table->header->changes)
			return index;
	}
	return FI_ADDR_NOTAVAIL;
}

/* Takes an entry that holds no address off its chain, if it is on one. */
static void unchain(struct tern_shared_table *table, uint32_t index)
{
	uint32_t end = tern_shared_table_end(table), link;
	struct tern_addr addr;
	_Atomic uint32_t *place;

	read_name(&table->entries[index], &addr);
	place = bucket_of(table, &addr);
	for (uint32_t left = end; left && (link = *place) - 1 < end; left--) {
		if (link - 1 == index) {
			*place = table->entries[index].next;
			return;
		}
		place = &table->entries[link - 1].next;
	}
}

static void end_change(struct tern_shared_table *table)
{
	table->header->changes++;
	table->header->changing = 0;
}

/* Finishes or undoes the change that a killed writer had begun. */
static void repair(struct tern_shared_table *table, uint32_t index)
{
	struct tern_shared_header *header = table->header;
	uint32_t end = tern_shared_table_end(table);

	if (index < end && !is_held(&table->entries[index]))
		unchain(table, index);
	header->count = header->first_vacant = 0;
	for (uint32_t i = 0; i < end; i++)
		header->count += is_held(&table->entries[i]);
	end_change(table);
}

static int lock(struct tern_shared_table *table)
{
	uint32_t changing;
	int ret = tern_av_file_lock(&table->file);

	if (!ret && (changing = table->header->changing))
		repair(table, changing - 1);
	return ret;
}

/* Finds the lowest free index, and makes room for it. */
static int find_vacancy(struct tern_shared_table *table, uint32_t *index)
{
	uint32_t end = tern_shared_table_end(table), wanted;
	int ret;

	*index = table->header->count < end ? tern_min(table->header->first_vacant, end) : end;
	while (*index < end && is_held(&table->entries[*index]))
		++*index;
	if (*index < table->allocated)
		return 0;
	if (*index == TERN_SHARED_TABLE_LIMIT)
		return TERN_FAIL(FI_ENOSPC, FI_LOG_AV, "the named address vector is full\n");
	wanted = tern_min(end + tern_max(end / 4, FIRST_ENTRIES), TERN_SHARED_TABLE_LIMIT);
	ret = tern_av_file_grow(&table->file, bytes_for(table->bucket_count, wanted));
	if (!ret)
		table->allocated = wanted;
	return ret;
}

static int add(struct tern_shared_table *table, const struct tern_addr *addr, fi_addr_t *added)
{
	struct tern_shared_header *header = table->header;
	_Atomic uint32_t *bucket = bucket_of(table, addr);
	uint32_t index, words[NAME_WORDS];
	struct tern_shared_entry *entry;
	int ret = find_vacancy(table, &index);

	if (ret)
		return ret;
	entry = &table->entries[index];
	header->changing = index + 1;
	header->end = tern_max(tern_shared_table_end(table), index + 1);
	memcpy(words, addr->bytes, sizeof(words));
	for (size_t i = 0; i < NAME_WORDS; i++)
		entry->name[i] = words[i];
	entry->next = *bucket;
	*bucket = index + 1;
	entry->version |= 1;
	header->count++;
	header->first_vacant = index + 1;
	end_change(table);
	*added = index;
	return 0;
}

int tern_shared_table_insert(struct tern_shared_table *table, const struct tern_addr *addr,
			     fi_addr_t *index)
{
	int cancel_state = tern_cancel_disable(), ret = lock(table);

	if (!ret) {
		*index = search(table, addr);
		if (*index == FI_ADDR_NOTAVAIL)
			ret = add(table, addr, index);
		tern_av_file_unlock(&table->file);
	}
	tern_cancel_restore(cancel_state);
	return ret;
}

static int take_out(struct tern_shared_table *table, fi_addr_t index)
{
	struct tern_shared_header *header = table->header;

	if (index >= tern_shared_table_end(table) || !is_held(&table->entries[index]))
		return -FI_EINVAL;
	header->changing = index + 1;
	table->entries[index].version++;
	unchain(table, index);
	header->count--;
	header->first_vacant = tern_min(header->first_vacant, index);
	end_change(table);
	return 0;
}

int tern_shared_table_remove(struct tern_shared_table *table, fi_addr_t index)
{
	int cancel_state = tern_cancel_disable(), ret = lock(table);

	if (!ret) {
		ret = take_out(table, index);
		tern_av_file_unlock(&table->file);
	}
	tern_cancel_restore(cancel_state);
	return ret;
}

static int unknown_layout(void)
{
	return TERN_FAIL(FI_EINVAL, FI_LOG_AV,
			 "the named address vector is damaged, or of another release\n");
}

/* Maps room for the largest table, so that growing moves nothing. Needs the file's lock. */
static int map(struct tern_shared_table *table, size_t expected_count)
{
	uint64_t size = tern_av_file_size(&table->file);
	uint32_t buckets = BUCKETS_MIN;
	void *memory;
	int ret;

	while (buckets < tern_min(expected_count, TERN_SHARED_TABLE_LIMIT))
		buckets *= 2;
	if (!size && table->writable &&
	    (ret = tern_av_file_grow(&table->file, bytes_for(buckets, 0))))
		return ret;
	if (tern_av_file_size(&table->file) < bytes_for(BUCKETS_MIN, 0))
		return unknown_layout();
	table->mapped_bytes = bytes_for(TERN_SHARED_TABLE_LIMIT, TERN_SHARED_TABLE_LIMIT);
	memory = mmap(NULL, table->mapped_bytes, PROT_READ | (table->writable ? PROT_WRITE : 0),
		      MAP_SHARED, table->file.fd, 0);
	if (memory == MAP_FAILED)
		return tern_system_error("mmap");
	table->header = memory;
	if (!size && table->writable)
		*table->header =
			(struct tern_shared_header){ .bucket_count = buckets, .magic = MAGIC };
	buckets = table->bucket_count = table->header->bucket_count;
	if (table->header->magic != MAGIC || buckets < BUCKETS_MIN ||
	    buckets > TERN_SHARED_TABLE_LIMIT ||
	    tern_av_file_size(&table->file) < bytes_for(buckets, 0))
		return unknown_layout();
	table->buckets = (void *)(table->header + 1);
	table->entries = (void *)(table->buckets + buckets);
	table->directory = (struct tern_directory){ .lookup = lookup,
						    .reverse = reverse,
						    .changes = &table->header->changes };
	return 0;
}

int tern_shared_table_open(const struct tern_device *device, const char *name, bool writable,
			   size_t expected_count, struct tern_shared_table **opened)
{
	struct tern_shared_table *table = calloc(1, sizeof(*table));
	int cancel_state, ret;

	if (!table)
		return -FI_ENOMEM;
	table->device = device;
	table->writable = writable;
	cancel_state = tern_cancel_disable();
	ret = tern_av_file_open(&table->file, device, name, writable);
	if (ret) {
		free(table);
	} else {
		ret = map(table, expected_count);
		tern_av_file_unlock(&table->file);
		if (ret)
			tern_shared_table_close(table);
		else
			*opened = table;
	}
	tern_cancel_restore(cancel_state);
	return ret;
}

void tern_shared_table_close(struct tern_shared_table *table)
{
	int cancel_state = tern_cancel_disable();

	if (table->header)
		munmap(table->header, table->mapped_bytes);
	tern_av_file_close(&table->file);
	free(table);
	tern_cancel_restore(cancel_state);
}
