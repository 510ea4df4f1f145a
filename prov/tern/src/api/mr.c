#include "api/mr.h"

#include <inttypes.h>
#include <sodium.h>

#include "api/ep.h"
#include "api/eq.h"
#include "util/compat.h"
#include "util/iov.h"

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

struct tern_mr {
	struct fid_mr fid;
	struct tern_domain *domain;
	struct tern_cntr *cntr; /* or NULL */
	/* Listed only if peers have access: programs give all their local regions the same key. */
	struct tern_region region;
};

static struct tern_mr *mr_of(struct fid *fid)
{
	return tern_container_of(fid, struct tern_mr, fid.fid);
}

static void mr_destroy(struct fid *fid)
{
	struct tern_mr *mr = mr_of(fid);
	struct tern_lanes *lanes = &mr->domain->lanes;

	if (mr->region.access && tern_region_remove(&lanes->regions, &mr->region))
		for (uint32_t i = 0; i < lanes->count; i++)
			tern_poller_mark_all_pending(&lanes->all[i]->poller);
	if (mr->cntr)
		mr->cntr->counter.users--;
	free(mr);
}

static int mr_close(struct fid *fid)
{
	struct tern_mr *mr = mr_of(fid);
	struct tern_domain *domain = mr->domain;

	if (mr->region.access || mr->cntr || tern_fabric_inherited(domain->fabric))
		return tern_domain_close_child(domain, fid, NULL, mr_destroy);
	free(mr);
	domain->children--;
	return 0;
}

static int mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct tern_mr *mr = mr_of(fid);
	int ret;

	/* A region already serves every endpoint of its domain. */
	if (other && tern_is_ep_handle(other))
		return tern_check_flags("fi_mr_bind", flags, 0);
	if (!other || other->fclass != FI_CLASS_CNTR || tern_cntr_of(other)->domain != mr->domain)
		return TERN_FAIL(FI_EINVAL, FI_LOG_MR,
				 "fi_mr_bind takes a counter or an endpoint of the same domain\n");
	ret = tern_check_flags("fi_mr_bind", flags, FI_REMOTE_WRITE);
	if (ret)
		return ret;

	tern_domain_lock(mr->domain);
	if (mr->cntr) {
		ret = TERN_FAIL(FI_EINVAL, FI_LOG_MR, "the region already has a counter\n");
	} else if (!(ret = tern_ep_share_counter(tern_cntr_of(other)))) {
		mr->cntr = tern_cntr_of(other);
		mr->cntr->counter.users++;
		mr->region.counter = &mr->cntr->counter;
	}
	tern_domain_unlock(mr->domain);
	return ret;
}

/* Regions are enabled from the start, and follow the address space by themselves. */
static int mr_control(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE || command == FI_REFRESH ? 0
							     : tern_no_control(fid, command, arg);
}

static struct fi_ops fid_ops = TERN_FID_OPS(mr_close, mr_bind, mr_control, tern_no_ops_open);

static int check_attr(const struct tern_domain *domain, const struct fi_mr_attr *attr)
{
	const struct tern_key *key = &domain->key;

	if (attr->iov_count > TERN_IOV_LIMIT || (attr->iov_count && !attr->mr_iov))
		return TERN_FAIL(FI_EINVAL, FI_LOG_MR,
				 "a region's segments are NULL, or more than %d\n", TERN_IOV_LIMIT);
	/* One segment may span the whole address space, whose length looks like an overflow. */
	if (attr->iov_count > 1 && tern_iov_len(attr->mr_iov, attr->iov_count) == UINT64_MAX)
		return TERN_FAIL(FI_EINVAL, FI_LOG_MR, "a region's length overflows\n");
	if (attr->offset)
		return TERN_FAIL(FI_EINVAL, FI_LOG_MR, "a region's offset must be 0\n");
	if (attr->access & REMOTE_ACCESS && !(domain->mr_mode & FI_MR_PROV_KEY) &&
	    attr->requested_key == FI_KEY_NOTAVAIL)
		return TERN_FAIL(FI_EKEYREJECTED, FI_LOG_MR,
				 "FI_KEY_NOTAVAIL cannot be a region's key\n");
	if (domain->fabric->fid.api_version >= TERN_API_AUTH_KEY && attr->auth_key_size &&
	    (attr->auth_key_size != key->len || !attr->auth_key ||
	     sodium_memcmp(attr->auth_key, key->bytes, key->len)))
		return TERN_FAIL(FI_EINVAL, FI_LOG_MR,
				 "a region cannot have an auth_key other than its domain's\n");
	return 0;
}

/* Needs the lock, if the region is for peers or has an event. */
static int publish(struct tern_mr *mr, bool has_event)
{
	struct tern_domain *domain = mr->domain;
	struct fi_eq_entry event = { .fid = &mr->fid.fid, .context = mr->fid.fid.context };
	int ret;

	do {
		if (domain->mr_mode & FI_MR_PROV_KEY)
			mr->region.key = tern_random(NULL) >> 1; /* never FI_KEY_NOTAVAIL */
		ret = mr->region.access ? tern_region_add(&domain->lanes.regions, &mr->region) : 0;
	} while (ret == -FI_ENOKEY && domain->mr_mode & FI_MR_PROV_KEY);
	if (ret)
		return TERN_FAIL(-ret, FI_LOG_MR, "a region already has key 0x%" PRIx64 "\n",
				 mr->region.key);
	mr->fid.key = mr->region.key;
	if (has_event)
		ret = tern_eq_add_event(domain->eq, FI_MR_COMPLETE, &event, 0);
	if (ret && mr->region.access)
		tern_region_remove(&domain->lanes.regions, &mr->region);
	return ret;
}

static int mr_regattr(struct fid *domain_fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **fid)
{
	struct tern_domain *domain = tern_container_of(domain_fid, struct tern_domain, fid.fid);
	bool has_event = domain->wants_mr_events, locks;
	struct tern_mr *mr;
	int ret;

	if (!attr || !fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_MR, "fi_mr_reg: an argument is NULL\n");
	ret = tern_check_flags("fi_mr_reg", flags, FI_RMA_EVENT);
	if (!ret)
		ret = check_attr(domain, attr);
	if (ret)
		return ret;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	mr->fid.fid = (struct fid){ FI_CLASS_MR, attr->context, &fid_ops };
	mr->fid.mem_desc = mr;
	mr->domain = domain;
	mr->region.key = attr->requested_key;
	mr->region.access = attr->access & REMOTE_ACCESS;
	mr->region.iov_count = attr->iov_count;
	for (size_t i = 0; i < attr->iov_count; i++)
		mr->region.iov[i] = attr->mr_iov[i];
	if (domain->mr_mode & FI_MR_VIRT_ADDR)
		mr->region.base = (uintptr_t)mr->region.iov[0].iov_base;

	/* Some programs register each local buffer, which must not stop the lanes. */
	locks = mr->region.access || has_event;
	if (locks)
		tern_domain_lock(domain);
	ret = publish(mr, has_event);
	if (!ret) {
		domain->children++;
		*fid = &mr->fid;
	}
	if (locks)
		tern_domain_unlock(domain);
	if (ret)
		free(mr);
	return ret;
}

static int mr_regv(struct fid *domain, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **fid,
		   void *context)
{
	struct fi_mr_attr attr = {
		.mr_iov = iov,
		.iov_count = count,
		.access = access,
		.offset = offset,
		.requested_key = key,
		.context = context,
	};

	return mr_regattr(domain, &attr, flags, fid);
}

static int mr_reg(struct fid *domain, const void *buf, size_t len, uint64_t access, uint64_t offset,
		  uint64_t key, uint64_t flags, struct fid_mr **fid, void *context)
{
	struct iovec iov = { (void *)buf, len };

	return mr_regv(domain, &iov, 1, access, offset, key, flags, fid, context);
}

struct fi_ops_mr tern_mr_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_mr, regattr),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
