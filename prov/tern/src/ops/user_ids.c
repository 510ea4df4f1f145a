#include "ops/user_ids.h"

#include <stdlib.h>

bool tern_user_ids_set(struct tern_user_ids *ids, fi_addr_t index, fi_addr_t id)
{
	if (index >= ids->count) {
		size_t count = index + index / 4 + 1;
		fi_addr_t *grown = realloc(ids->ids, count * sizeof(*grown));

		if (!grown)
			return false;
		for (ids->ids = grown; ids->count < count; ids->count++)
			grown[ids->count] = tern_user_ids_default(ids, ids->count);
	}
	ids->ids[index] = id;
	return true;
}

void tern_user_ids_clear(struct tern_user_ids *ids, fi_addr_t index)
{
	if (index < ids->count)
		ids->ids[index] = tern_user_ids_default(ids, index);
}

void tern_user_ids_fini(struct tern_user_ids *ids)
{
	free(ids->ids);
}
