/* Event queues. Each has a lock of its own, which is taken after a lane's. */
#pragma once
#include "api/fabric.h"
#include "api/wait.h"

struct tern_eq {
	struct fid_eq fid;
	struct tern_fabric *fabric;
	struct tern_lock lock;
	struct tern_list events;
	size_t count, limit;
	struct tern_waker waker;
	struct tern_wait_obj wait;
	atomic_uint users;
};

int tern_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid,
		 void *context);

static inline struct tern_eq *tern_eq_of(struct fid *fid)
{
	return tern_container_of(fid, struct tern_eq, fid.fid);
}

int tern_eq_trywait(struct tern_eq *eq);

/* Makes fid, which must be an EQ, the one in an object's empty slot. 0 or a logged -FI_EINVAL. */
int tern_eq_bind(struct tern_eq **slot, struct fid *fid);
void tern_eq_unbind(struct tern_eq **slot);

/* Adds an event, or an error if err (a positive FI_E*) is set. 0 or -FI_ENOMEM. */
int tern_eq_add_event(struct tern_eq *eq, uint32_t kind, const struct fi_eq_entry *entry, int err);
