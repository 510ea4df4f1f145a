/* FI_AV_USER_ID: what completions report in place of an index. All zeroes costs no memory. */
#pragma once
#include <rdma/fabric.h>

#include "util/base.h"

struct tern_user_ids {
	fi_addr_t *ids;
	size_t count;
	bool required; /* an address with no id is FI_ADDR_NOTAVAIL, not its index */
};

static inline fi_addr_t tern_user_ids_default(const struct tern_user_ids *ids, fi_addr_t index)
{
	return ids->required ? FI_ADDR_NOTAVAIL : index;
}

static inline fi_addr_t tern_user_ids_get(const struct tern_user_ids *ids, fi_addr_t index)
{
	return index < ids->count ? ids->ids[index] : tern_user_ids_default(ids, index);
}

/* False without memory. */
bool tern_user_ids_set(struct tern_user_ids *ids, fi_addr_t index, fi_addr_t id);

void tern_user_ids_clear(struct tern_user_ids *ids, fi_addr_t index);
void tern_user_ids_fini(struct tern_user_ids *ids);
