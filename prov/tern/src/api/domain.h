/* The domain: one device, and the lanes in which the objects opened on it run. */
#pragma once
#include <rdma/fi_domain.h>
#include <rdma/fi_ext_tern.h>

#include "api/fabric.h"
#include "api/key.h"
#include "api/name.h"
#include "api/settings.h"
#include "progress/wait_obj.h"

struct tern_eq;

struct tern_domain {
	struct fid_domain fid;
	struct tern_lanes lanes;
	struct tern_fabric *fabric;
	struct tern_link_domain *link_domain;
	struct tern_eq *eq;	     /* or NULL */
	atomic_bool wants_mr_events; /* FI_REG_MR: registrations complete on eq */
	bool string_names;	     /* FI_ADDR_STR */
	bool monitored;		     /* it keeps the monitor running; under the monitor's lock */
	bool counts_regions;	     /* a region has had a counter */
	atomic_size_t children;
	struct tern_list registered;
	uint64_t caps; /* for a shared context that names none */
	int mr_mode;
	uint32_t tclass;
	_Atomic uint64_t next_warning[TERN_CAUSE_COUNT]; /* for fi_log_ready's rate limit */
	struct tern_key key;
	struct tern_device device;
	char interface_advice[FI_TERN_ADVICE_MAX];
	struct tern_settings settings;
};

int tern_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		     void *context);

static inline struct tern_domain *tern_domain_of(struct fid_domain *fid)
{
	return tern_container_of(fid, struct tern_domain, fid);
}

static inline struct tern_name tern_domain_name_of(const struct tern_domain *domain,
						   const struct tern_addr *addr)
{
	return tern_name_of(&domain->device, domain->string_names, addr);
}

/* The domain's lock is that of all its lanes. It is for changing what they share. */
static inline void tern_domain_lock(struct tern_domain *domain)
{
	tern_lanes_lock(&domain->lanes);
}

static inline void tern_domain_unlock(struct tern_domain *domain)
{
	tern_lanes_unlock(&domain->lanes);
}

/* It holds new objects, and all that use triggers or the counters of regions. */
static inline struct tern_lane *tern_domain_first_lane(const struct tern_domain *domain)
{
	return domain->lanes.all[0];
}

/*
 * Counts a new object, which keeps the domain from closing. Its wait object, unless that is NULL,
 * enters the first lane. It takes the lock.
 */
void tern_domain_add_child(struct tern_domain *domain, struct tern_wait_obj *wait);

/*
 * Closes an object of the domain, unless *users (read under the lock; NULL for none) says that it
 * is in use. destroy runs with the lock held.
 */
int tern_domain_close_child(struct tern_domain *domain, struct fid *fid, const size_t *users,
			    void (*destroy)(struct fid *fid));

/* A cryptographically random number, with the signature of the engine's callback. */
uint64_t tern_random(void *unused);
