/*
 * Scalable endpoints. The transmit and the receive context of one index are the two sides of an
 * endpoint of their own, with its link, engine and lane. Their ports are consecutive, and the first
 * one's address is the name, so a peer finds a context without asking.
 */
#pragma once
#include "api/ep.h"

struct tern_sep {
	struct tern_ep_handle handle; /* on the first endpoint; it has the sides that are shared */
	size_t tx_count, rx_count, ep_count;
	size_t open_contexts;
	uint32_t tclass; /* for a transmit context that asks for none */
	struct tern_ep *eps[TERN_CONTEXTS_LIMIT];
	uint8_t open_sides[TERN_CONTEXTS_LIMIT];
};

int tern_sep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid,
		  void *context);
int tern_tx_context_open(struct fid_ep *sep, int index, struct fi_tx_attr *attr,
			 struct fid_ep **fid, void *context);
int tern_rx_context_open(struct fid_ep *sep, int index, struct fi_rx_attr *attr,
			 struct fid_ep **fid, void *context);

/* These need the domain's lock. The links open all together, or give a logged -FI_E*. */
int tern_sep_open_links(struct tern_sep *sep);

/* Whether any context has been enabled. */
bool tern_sep_has_run(const struct tern_sep *sep);
