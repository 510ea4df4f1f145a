/* fi_av_set(3): ordered sets of an address vector's indices. The domain's lock guards them. */
#pragma once
#include <rdma/fi_collective.h>

#include "api/av.h"

struct tern_av_set {
	struct fid_av_set fid;
	struct tern_av *av;
	fi_addr_t *members;
	size_t count, capacity;
	uint64_t *present; /* a bit for each index below 64 * words */
	size_t words;
	size_t key_len;
	uint8_t key[];
};

int tern_av_set_open(struct fid_av *av, struct fi_av_set_attr *attr, struct fid_av_set **fid,
		     void *context);

/* NULL, which is logged, unless it is a set of this address vector. */
const struct tern_av_set *tern_av_set_in(const struct tern_av *av, const struct fid_av_set *fid);

/* What fi_av_set_addr gives. */
static inline fi_addr_t tern_av_set_addr(const struct tern_av_set *set)
{
	return (uintptr_t)set;
}
