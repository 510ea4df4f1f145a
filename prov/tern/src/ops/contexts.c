#include "ops/contexts.h"

/* Never 0, which marks an unhashed node. Contexts are not from the wire, so there is no seed. */
static uint32_t hash_of(const void *context)
{
	return tern_hash_pair((uintptr_t)context, 0, 0) | UINT32_C(1) << 31;
}

static struct tern_context_node *node_of(struct tern_list *link)
{
	return tern_container_of(link, struct tern_context_node, node.link);
}

void tern_contexts_init(struct tern_contexts *contexts)
{
	tern_list_init(&contexts->unhashed);
	tern_hash_init(&contexts->table);
	contexts->steps = 0;
}

struct tern_completion *tern_contexts_find(struct tern_contexts *contexts, const void *context)
{
	struct tern_completion *found = NULL;
	uint32_t skipped = 0;

	while (!tern_list_empty(&contexts->unhashed)) {
		struct tern_context_node *node = node_of(tern_list_shift(&contexts->unhashed));

		contexts->steps++;
		tern_hash_insert(&contexts->table, &node->node, hash_of(node->operation->context));
	}
	tern_hash_for_each(link, &contexts->table, hash_of(context)) {
		if (node_of(link)->operation->context == context) {
			found = node_of(link)->operation;
			break;
		}
		skipped++;
	}
	contexts->steps += skipped + 1;
	tern_hash_note_skipped(&contexts->table, skipped);
	return found;
}
