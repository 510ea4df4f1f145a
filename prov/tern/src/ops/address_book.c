#include "ops/address_book.h"

#include <stdlib.h>
#include <string.h>

#include "ops/peer_index.h"

struct entry {
	struct tern_hash_node node;
	struct tern_addr addr;
	struct tern_channel channel; /* last: its user's state follows */
};

_Static_assert(TERN_IS_LAST_MEMBER(struct entry, channel), "the user's state follows it");

static struct tern_address_book *book_of(struct tern_channel_set *set)
{
	return tern_container_of(set, struct tern_address_book, channels);
}

static void attach(struct tern_channel_set *set, const struct tern_channel_upcalls *upcalls,
		   void *context)
{
	book_of(set)->upcalls = upcalls;
	book_of(set)->context = context;
}

static void detach(struct tern_channel_set *set)
{
	TERN_ASSERT(!book_of(set)->entries.count);
	tern_hash_clear(&book_of(set)->entries);
}

static struct tern_channel *get(struct tern_channel_set *set, const struct tern_addr *addr)
{
	struct tern_address_book *book = book_of(set);
	uint32_t hash = tern_hash_bytes(addr, sizeof(*addr), book->seed);
	struct entry *entry;

	tern_hash_for_each(link, &book->entries, hash) {
		entry = tern_container_of(link, struct entry, node.link);
		if (!memcmp(&entry->addr, addr, sizeof(*addr)))
			return &entry->channel;
	}
	entry = calloc(1, sizeof(*entry) + book->upcalls->user_size);
	if (!entry)
		return NULL;
	entry->addr = *addr;
	entry->channel.slot = TERN_NO_SLOT;
	tern_hash_insert(&book->entries, &entry->node, hash);
	book->upcalls->added(book->context, &entry->channel);
	return &entry->channel;
}

static uint32_t slot_count(const struct tern_channel_set *set)
{
	return 0;
}

static const struct tern_addr *address(const struct tern_channel *channel)
{
	return &tern_container_of(channel, struct entry, channel)->addr;
}

static void unreferenced(struct tern_channel_set *set, struct tern_channel *channel)
{
	struct tern_address_book *book = book_of(set);
	struct entry *entry = tern_container_of(channel, struct entry, channel);

	book->upcalls->removed(book->context, channel);
	tern_hash_remove(&book->entries, &entry->node);
	tern_hash_trim(&book->entries);
	free(entry);
}

/* An inbox sends nothing and makes no progress, so it makes none of the other calls. */
static const struct tern_channel_set_ops ops = {
	.attach = attach,
	.detach = detach,
	.get = get,
	.slot_count = slot_count,
	.address = address,
	.unreferenced = unreferenced,
};

void tern_address_book_init(struct tern_address_book *book, uint64_t seed)
{
	*book = (struct tern_address_book){ .channels.ops = &ops, .seed = seed };
	tern_hash_init(&book->entries);
}
