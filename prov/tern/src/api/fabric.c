#include "api/fabric.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/cntr.h"
#include "api/cq.h"
#include "api/domain.h"
#include "api/eq.h"
#include "api/registry.h"

TERN_UNSUPPORTED(int, passive_ep, struct fid_fabric *fabric, struct fi_info *info,
		 struct fid_pep **pep, void *context)
TERN_UNSUPPORTED(int, wait_open, struct fid_fabric *fabric, struct fi_wait_attr *attr,
		 struct fid_wait **waitset)

static int fabric_close(struct fid *fid)
{
	struct tern_fabric *fabric = tern_container_of(fid, struct tern_fabric, fid.fid);

	if (tern_fabric_inherited(fabric))
		return 0;
	if (atomic_load(&fabric->children))
		return TERN_FAIL(FI_EBUSY, FI_LOG_FABRIC,
				 "the fabric still has a domain or an event queue\n");
	tern_registry_remove(&fabric->registered);
	free(fabric);
	return 0;
}

static int try_one(struct fid *fid)
{
	switch (fid ? fid->fclass : FI_CLASS_UNSPEC) {
	case FI_CLASS_CQ:
		return tern_cq_trywait(tern_cq_of(fid));
	case FI_CLASS_CNTR:
		return tern_cntr_trywait(tern_cntr_of(fid));
	case FI_CLASS_EQ:
		return tern_eq_trywait(tern_eq_of(fid));
	default:
		return TERN_FAIL(FI_EINVAL, FI_LOG_FABRIC,
				 "fi_trywait takes CQs, counters and EQs\n");
	}
}

/* NULL for an event queue, which is in no lane. */
static struct tern_wait_obj *wait_in_lane(struct fid *fid)
{
	if (fid->fclass == FI_CLASS_CQ)
		return &tern_cq_of(fid)->wait;
	return fid->fclass == FI_CLASS_CNTR ? &tern_cntr_of(fid)->wait : NULL;
}

static bool any_in_domain_of(const struct tern_wait_obj *wait, struct fid **fids, int count)
{
	for (int i = 0; i < count; i++) {
		const struct tern_wait_obj *other = wait_in_lane(fids[i]);

		if (other &&
		    tern_lane_of(&other->member)->lanes == tern_lane_of(&wait->member)->lanes)
			return true;
	}
	return false;
}

static int fabric_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int ret = 0;

	for (int i = 0; i < count && !ret; i++)
		ret = try_one(fids ? fids[i] : NULL);
	/* This visits every lane, so only the last object of each domain does it. */
	for (int i = 0; fids && i < count && !ret; i++) {
		struct tern_wait_obj *wait = wait_in_lane(fids[i]);

		if (wait && !any_in_domain_of(wait, fids + i + 1, count - i - 1))
			tern_wait_obj_hand_over(wait);
	}
	return ret;
}

static int fabric_domain2(struct fid_fabric *fabric, struct fi_info *info,
			  struct fid_domain **domain, uint64_t flags, void *context)
{
	int ret = tern_check_flags("fi_domain2", flags, 0);

	return ret ? ret : tern_domain_open(fabric, info, domain, context);
}

static struct fi_ops fid_ops =
	TERN_FID_OPS(fabric_close, tern_no_bind, tern_no_control, tern_no_ops_open);

static struct fi_ops_fabric fabric_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_fabric, domain2),
	.domain = tern_domain_open,
	.passive_ep = no_passive_ep,
	.eq_open = tern_eq_open,
	.wait_open = no_wait_open,
	.trywait = fabric_trywait,
	.domain2 = fabric_domain2,
};

/* sodium_init reaches cancellation points while it holds a lock. */
static bool start_sodium(void)
{
	int cancel_state = tern_cancel_disable();
	bool started = sodium_init() >= 0;

	tern_cancel_restore(cancel_state);
	return started;
}

int tern_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid, void *context)
{
	struct tern_fabric *fabric;

	if (!attr || !fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_FABRIC, "fi_fabric: an argument is NULL\n");
	if (!start_sodium())
		return TERN_FAIL(FI_EOTHER, FI_LOG_FABRIC, "libsodium does not start\n");
	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context, &fid_ops };
	fabric->fid.ops = &fabric_ops;
	fabric->fid.api_version = attr->api_version;
	fabric->pid = getpid();
	snprintf(fabric->name, sizeof(fabric->name), "%s", attr->name ? attr->name : "");
	tern_registry_add_fabric(fabric);
	*fid = &fabric->fid;
	return 0;
}
