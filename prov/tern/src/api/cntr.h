/* Counters. Reading one makes progress on its lane, and helps the domain's others. */
#pragma once
#include "api/domain.h"
#include "api/wait.h"

struct tern_cntr {
	struct fid_cntr fid;
	struct tern_domain *domain;
	struct tern_counter counter;
	/*
	 * The errors that the application has been told of. fi_cntr_wait fails for any beyond
	 * these, not just for new ones: the thread may count one between a post and the wait for
	 * it.
	 */
	uint64_t known_errors;
	uint64_t seen_value, seen_errors; /* at the last read or fi_trywait */
	struct tern_wait_obj wait;
};

int tern_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		   void *context);

static inline struct tern_cntr *tern_cntr_of(struct fid *fid)
{
	return tern_container_of(fid, struct tern_cntr, fid.fid);
}

/* It then stays there. Needs the domain's lock. 0 or -FI_E*. */
static inline int tern_cntr_anchor_in_first_lane(struct tern_cntr *cntr)
{
	struct tern_lane_member *member = &cntr->wait.member;

	return tern_lanes_unite(&cntr->domain->lanes, &member, 1, true);
}

int tern_cntr_trywait(struct tern_cntr *cntr);
