/* Shared receive contexts. One is an inbox (ops/engine.h), in the lane of the endpoints that use
 * it. */
#pragma once
#include "api/ep.h"
#include "ops/address_book.h"

struct tern_srx {
	struct tern_ep ep; /* has the handle, the flags and the users, but no engine */
	size_t av_lenders; /* the bound endpoints whose av is that of ep; it is NULL with none */
	struct tern_engine *inbox;
	struct tern_address_book book;
	struct tern_list eps; /* those that are enabled, and not yet closing */
};

int tern_srx_open(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **fid,
		  void *context);

static inline struct tern_srx *tern_srx_of(struct fid *fid)
{
	return tern_container_of(tern_ep_of(fid), struct tern_srx, ep);
}

/* Posts a receive. It takes the lock itself. */
ssize_t tern_srx_post(struct tern_srx *srx, const struct tern_request *request);

/*
 * Directed receives need the address vector of the endpoints, from when the first has both bound
 * until the last is freed. These do nothing for any other endpoint, and need the domain's lock.
 */
void tern_srx_borrow_av(struct tern_ep *ep);
void tern_srx_return_av(struct tern_ep *ep);

/* These too. 0 if the endpoint may be added, or else a logged -FI_EINVAL. */
int tern_srx_check(const struct tern_srx *srx, const struct tern_ep *ep);
void tern_srx_add(struct tern_srx *srx, struct tern_ep *ep);

/* Shuts the endpoint's engine down, and takes it off the list. Needs the lane's lock. */
void tern_srx_shut_down(struct tern_srx *srx, struct tern_ep *ep);
