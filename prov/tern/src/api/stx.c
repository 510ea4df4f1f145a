#include "api/stx.h"

#include "api/profile.h"

static void stx_destroy(struct fid *fid)
{
	free(tern_stx_of(fid));
}

/* No endpoint needs it, and Sandia OpenSHMEM closes it before one that is bound to it. */
static int stx_close(struct fid *fid)
{
	return tern_domain_close_child(tern_stx_of(fid)->domain, fid, NULL, stx_destroy);
}

static struct fi_ops fid_ops =
	TERN_FID_OPS(stx_close, tern_no_bind, tern_no_control, tern_no_ops_open);

int tern_stx_open(struct fid_domain *domain_fid, struct fi_tx_attr *attr, struct fid_stx **fid,
		  void *context)
{
	struct tern_domain *domain = tern_domain_of(domain_fid);
	const char *unmet = tern_profile_unmet(domain->fabric->fid.api_version,
					       &(struct fi_info){ .tx_attr = attr });
	struct tern_stx *stx;

	if (!fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "fi_stx_context: the result is NULL\n");
	if (unmet)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "fi_stx_context: %s cannot be met\n",
				 unmet);
	stx = calloc(1, sizeof(*stx));
	if (!stx)
		return -FI_ENOMEM;
	stx->fid.fid = (struct fid){ FI_CLASS_STX_CTX, context, &fid_ops };
	stx->domain = domain;
	tern_domain_add_child(domain, NULL);
	*fid = &stx->fid;
	return 0;
}
