/* Address vectors. Tables and maps alike give dense indices. */
#pragma once
#include "api/addr_table.h"
#include "api/domain.h"
#include "api/shared_table.h"

struct tern_av {
	struct fid_av fid;
	struct tern_domain *domain;
	struct tern_directory *directory; /* that of shared if there is one, or else of table */
	struct tern_addr_table table;
	struct tern_shared_table *shared; /* if it has a name */
	fi_addr_t *map;			  /* what map_addr points to; or NULL */
	struct tern_user_ids user_ids;
	size_t users;
	struct tern_eq *eq; /* or NULL */
	bool asynchronous;  /* FI_EVENT: inserts complete on an event queue */
};

int tern_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid,
		 void *context);

static inline struct tern_av *tern_av_of(struct fid *fid)
{
	return tern_container_of(fid, struct tern_av, fid.fid);
}

/* No index from this one on names an address. Needs the lock. */
static inline fi_addr_t tern_av_end(const struct tern_av *av)
{
	return av->shared ? tern_shared_table_end(av->shared) : av->table.end;
}
