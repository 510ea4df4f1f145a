#include "api/post.h"

#include <inttypes.h>

#include "util/iov.h"

static bool names_no_peer(const struct tern_ep *ep, const struct tern_request *request)
{
	const struct tern_directory *directory = ep->av ? ep->av->directory : NULL;
	struct tern_addr addr;

	if (request->flags & FI_RECV &&
	    (!tern_caps_direct(ep->rx_caps, request->flags & FI_TAGGED) ||
	     (request->addr == FI_ADDR_UNSPEC && !(ep->rx_caps & TERN_EXACT_DIRECTED_RECV))))
		return false;
	return !directory || !tern_directory_find(directory, request->addr, &addr);
}

void tern_post_explain(const struct tern_ep *ep, const struct tern_request *request, int error)
{
	tern_lock_defer_cancel(&tern_lane_of(&ep->member)->lock);
	if (request->iov_count > TERN_IOV_LIMIT)
		TERN_WARN(FI_LOG_EP_DATA, "%zu segments are more than the iov_limit of %d\n",
			  request->iov_count, TERN_IOV_LIMIT);
	else if (error == FI_EMSGSIZE)
		TERN_WARN(
			FI_LOG_EP_DATA,
			"%" PRIu64
			" bytes are too many: an inject takes %d, an atomic %d, a message %" PRIu64
			"\n",
			tern_iov_len(request->iov, request->iov_count), TERN_INJECT_SIZE,
			TERN_ATOMIC_SIZE, TERN_MAX_MSG_SIZE);
	else if (error == FI_EOPNOTSUPP && request->flags & FI_RECV)
		TERN_WARN(FI_LOG_EP_DATA, "this endpoint's receives go to its shared context\n");
	else if (error != FI_EINVAL)
		TERN_WARN(FI_LOG_EP_DATA, "the operation was refused: %s\n", fi_strerror(error));
	else if (request->flags & (FI_CLAIM | FI_DISCARD))
		TERN_WARN(FI_LOG_EP_DATA, "FI_CLAIM and FI_DISCARD need FI_PEEK, or the context of "
					  "a claimed message\n");
	else if (request->flags & FI_RECV && request->addr == FI_ADDR_UNSPEC &&
		 names_no_peer(ep, request))
		TERN_WARN(FI_LOG_EP_DATA, "with FI_EXACT_DIRECTED_RECV a receive needs a source\n");
	else if (names_no_peer(ep, request) && !ep->av)
		TERN_WARN(FI_LOG_EP_DATA, "a directed receive needs an endpoint with an address "
					  "vector to be bound to the shared context\n");
	else if (names_no_peer(ep, request))
		TERN_WARN(FI_LOG_EP_DATA, "the address vector has no address %" PRIu64 "\n",
			  request->addr);
	else
		TERN_WARN(
			FI_LOG_EP_DATA,
			"the operation's vectors have too many segments, or disagree in length\n");
}

int tern_post_refuse(struct fid_ep *fid, enum tern_sides side)
{
	if (tern_ep_handle_of(&fid->fid)->sides & side)
		return tern_ep_not_enabled();
	return TERN_FAIL(FI_EOPNOTSUPP, FI_LOG_EP_DATA, "this operation needs a %s context\n",
			 side == TERN_TX_SIDE ? "transmit" : "receive");
}

int tern_post_bad_msg(const void *msg, uint64_t bad_flags)
{
	if (!msg)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_DATA,
				 "the operation's message or vector is NULL\n");
	return tern_check_flags("the operation", bad_flags, 0);
}
