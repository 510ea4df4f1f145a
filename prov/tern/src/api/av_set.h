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

/* What fi_av_set_addr gives has a 1 in its top three bits, unlike a peer's address or a group's. */
#define TERN_AV_SET_ADDR_SHIFT 61

static inline fi_addr_t tern_av_set_addr(const struct tern_av_set *set)
{
	return UINT64_C(1) << TERN_AV_SET_ADDR_SHIFT | (uintptr_t)set >> 3;
}

static inline bool tern_is_av_set_addr(fi_addr_t addr)
{
	return addr >> TERN_AV_SET_ADDR_SHIFT == 1;
}
