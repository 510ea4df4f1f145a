#include "api/domain.h"

#include <sodium.h>

#include "api/av.h"
#include "api/cntr.h"
#include "api/cq.h"
#include "api/ep.h"
#include "api/eq.h"
#include "api/info.h"
#include "api/mr.h"
#include "api/post.h"
#include "api/registry.h"
#include "api/sep.h"
#include "api/srx.h"
#include "api/stx.h"
#include "api/trigger.h"
#include "util/compat.h"

TERN_UNSUPPORTED(int, poll_open, struct fid_domain *domain, struct fi_poll_attr *attr,
		 struct fid_poll **pollset)

uint64_t tern_random(void *unused)
{
	int cancel_state = tern_cancel_disable(); /* getrandom is a cancellation point */
	uint64_t value;

	randombytes_buf(&value, sizeof(value));
	tern_cancel_restore(cancel_state);
	return value;
}

void tern_domain_add_child(struct tern_domain *domain, struct tern_wait_obj *wait)
{
	tern_domain_lock(domain);
	domain->children++;
	if (wait)
		tern_wait_obj_enter(wait, tern_domain_first_lane(domain));
	tern_domain_unlock(domain);
}

int tern_domain_close_child(struct tern_domain *domain, struct fid *fid, const size_t *users,
			    void (*destroy)(struct fid *fid))
{
	int ret = 0;

	if (tern_fabric_inherited(domain->fabric))
		return 0;
	tern_domain_lock(domain);
	if (users && *users) {
		ret = TERN_FAIL(FI_EBUSY, FI_LOG_DOMAIN,
				"the object is still in use by another, or by an operation\n");
	} else {
		destroy(fid);
		domain->children--;
	}
	tern_domain_unlock(domain);
	return ret;
}

static int domain_close(struct fid *fid)
{
	struct tern_domain *domain = tern_container_of(fid, struct tern_domain, fid.fid);
	size_t children;
	int cancel_state;

	if (tern_fabric_inherited(domain->fabric))
		return 0;
	/* Whoever closed the last child may not have released the lock yet. */
	tern_domain_lock(domain);
	children = domain->children;
	tern_domain_unlock(domain);
	if (children)
		return TERN_FAIL(FI_EBUSY, FI_LOG_DOMAIN, "the domain still has %zu open objects\n",
				 children);

	cancel_state = tern_cancel_disable();
	tern_monitor_release(domain);
	tern_registry_remove(&domain->registered);
	tern_lanes_fini(&domain->lanes);
	tern_eq_unbind(&domain->eq);
	tern_link_domain_close(domain->link_domain);
	tern_key_clear(&domain->key);
	atomic_fetch_sub(&domain->fabric->children, 1);
	free(domain);
	tern_cancel_restore(cancel_state);
	return 0;
}

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct tern_domain *domain = tern_container_of(fid, struct tern_domain, fid.fid);
	int ret = tern_check_flags("fi_domain_bind", flags, TERN_REG_MR);

	if (ret)
		return ret;
	tern_domain_lock(domain);
	ret = tern_eq_bind(&domain->eq, other);
	if (!ret)
		domain->wants_mr_events = flags & TERN_REG_MR;
	tern_domain_unlock(domain);
	return ret;
}

static int domain_endpoint2(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
			    uint64_t flags, void *context)
{
	int ret = tern_check_flags("fi_endpoint2", flags, 0);

	return ret ? ret : tern_ep_open(domain, info, ep, context);
}

static struct fi_ops fid_ops =
	TERN_FID_OPS(domain_close, domain_bind, tern_work_control, tern_no_ops_open);

static struct fi_ops_domain domain_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_domain, endpoint2),
	.av_open = tern_av_open,
	.cq_open = tern_cq_open,
	.endpoint = tern_ep_open,
	.scalable_ep = tern_sep_open,
	.cntr_open = tern_cntr_open,
	.poll_open = no_poll_open,
	.stx_ctx = tern_stx_open,
	.srx_ctx = tern_srx_open,
	.query_atomic = tern_query_atomic,
	.query_collective = tern_query_collective,
	.endpoint2 = domain_endpoint2,
};

static int configure(struct tern_domain *domain, const struct fi_info *info)
{
	const struct fi_domain_attr *attr = info->domain_attr;
	int ret = tern_settings_load(&domain->settings);

	if (!ret)
		ret = tern_info_device(info, &domain->settings, &domain->device,
				       domain->interface_advice);
	if (ret)
		return ret;
	domain->string_names = info->addr_format == FI_ADDR_STR;
	domain->caps = tern_profile_caps(info);
	domain->tclass = attr->tclass;
	domain->mr_mode = attr->mr_mode;
	if ((attr->mr_mode & (TERN_MR_BASIC | TERN_MR_SCALABLE)) == TERN_MR_BASIC)
		domain->mr_mode = FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
	if (!attr->auth_key_size && domain->settings.auth_key_file[0])
		return tern_key_read(&domain->key, domain->settings.auth_key_file);
	return tern_key_copy(&domain->key, attr->auth_key, attr->auth_key_size);
}

/*
 * With FI_THREAD_DOMAIN the application makes one call at a time. A core provider's domain, which
 * all our links share, allows no more than that either.
 */
static uint32_t lane_limit(const struct tern_domain *domain, const struct fi_info *info)
{
	bool serial = info->domain_attr->threading == FI_THREAD_DOMAIN ||
		      domain->settings.link.choice == TERN_LINK_CORE;

	return serial ? 1 : domain->settings.lanes;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		       void *context)
{
	struct tern_domain *domain;
	int ret;

	if (!info || !info->domain_attr || !fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_DOMAIN, "fi_domain: an argument is NULL\n");
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	ret = configure(domain, info);
	if (ret)
		goto err_free;
	ret = tern_link_domain_open(&domain->device, &domain->settings.link, &domain->link_domain);
	if (ret)
		goto err_clear_key;
	ret = tern_lanes_init(&domain->lanes, lane_limit(domain, info),
			      domain->settings.progress_thread);
	if (ret)
		goto err_close_link_domain;

	domain->fabric = tern_container_of(fabric, struct tern_fabric, fid);
	atomic_fetch_add(&domain->fabric->children, 1);
	domain->fid = (struct fid_domain){
		.fid = { FI_CLASS_DOMAIN, context, &fid_ops },
		.ops = &domain_ops,
		.mr = &tern_mr_ops,
	};
	tern_registry_add_domain(domain);
	*fid = &domain->fid;
	return 0;

err_close_link_domain:
	tern_link_domain_close(domain->link_domain);
err_clear_key:
	tern_key_clear(&domain->key);
err_free:
	free(domain);
	return ret;
}

int tern_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		     void *context)
{
	int cancel_state = tern_cancel_disable();
	int ret = open_domain(fabric, info, fid, context);

	tern_cancel_restore(cancel_state);
	return ret;
}
