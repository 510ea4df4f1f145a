#include "api/join.h"

#include <sodium.h>

#include "api/av_set.h"
#include "api/eq.h"
#include "util/bytes.h"

/* A group's address is this plus its place in the endpoint's table, and so names no peer. */
#define FIRST_GROUP_ADDR (UINT64_C(1) << 62)

struct tern_mc *tern_mc_at(const struct tern_ep *ep, fi_addr_t addr)
{
	return addr - FIRST_GROUP_ADDR < ep->group_slots ? ep->groups[addr - FIRST_GROUP_ADDR]
							 : NULL;
}

static bool find_free_slot(struct tern_ep *ep, size_t *slot)
{
	size_t slots = 2 * ep->group_slots + 1;
	struct tern_mc **groups;

	for (*slot = 0; *slot < ep->group_slots; ++*slot)
		if (!ep->groups[*slot])
			return true;
	groups = reallocarray(ep->groups, slots, sizeof(struct tern_mc *));
	if (!groups)
		return false;
	for (ep->groups = groups; ep->group_slots < slots; ep->group_slots++)
		groups[ep->group_slots] = NULL;
	return true;
}

static struct tern_eq *eq_of(const struct tern_ep *ep)
{
	return ep->eq ? ep->eq : ep->domain->eq;
}

static bool on_joined(void *context, int err)
{
	struct tern_mc *mc = context;
	struct fi_eq_entry event = { .fid = &mc->fid.fid, .context = mc->fid.fid.context };

	if (err) {
		tern_lock_defer_cancel(&tern_lane_of(&mc->ep->member)->lock);
		TERN_WARN(FI_LOG_EP_CTRL, "fi_join_collective has failed: %s\n", fi_strerror(err));
	}
	return !tern_eq_add_event(eq_of(mc->ep), FI_JOIN_COMPLETE, &event, err);
}

/*
 * Finds our rank, which is the size if we have none, and the identity. That comes from the members'
 * names as text, which leaves out what differs between hosts: the number of an IPv6 zone.
 */
static int survey(const struct tern_ep *ep, const struct tern_av_set *set,
		  struct tern_group_config *config)
{
	const struct tern_directory *directory = ep->av->directory;
	const struct tern_device *device = &ep->domain->device;
	uint8_t digest[crypto_generichash_BYTES_MIN];
	crypto_generichash_state state;
	struct tern_addr own = ep->polled.link->name, addr;
	const uint8_t *at = digest;

	tern_device_import(device, ep->polled.link->name.bytes, device->name_len, &own);
	config->rank = config->size;
	crypto_generichash_init(&state, NULL, 0, sizeof(digest));
	for (uint32_t rank = 0; rank < config->size; rank++) {
		struct tern_name name;

		if (!directory->lookup(directory, set->members[rank], &addr))
			return TERN_FAIL(
				FI_EINVAL, FI_LOG_EP_CTRL,
				"fi_join_collective: a member has left the address vector\n");
		if (!memcmp(&addr, &own, device->name_len))
			config->rank = rank;
		name = tern_name_of(device, true, &addr);
		crypto_generichash_update(&state, (const uint8_t *)name.bytes, name.len);
	}
	crypto_generichash_update(&state, set->key, set->key_len);
	crypto_generichash_final(&state, digest, sizeof(digest));
	config->identity = tern_get(&at, 8);
	return 0;
}

/* Needs the lock. */
static int start_join(struct tern_mc *mc, const struct fi_collective_addr *addr)
{
	struct tern_group_config config = { .on_joined = on_joined, .context = mc };
	struct tern_ep *ep = mc->ep;
	const struct tern_av_set *set = tern_av_set_in(ep->av, addr->set);
	int ret;

	if (!set)
		return -FI_EINVAL;
	if (set->count > TERN_GROUP_SIZE_LIMIT)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL,
				 "fi_join_collective: too many members\n");
	config.members = set->members;
	config.size = set->count;
	ret = survey(ep, set, &config);
	if (ret)
		return ret;
	mc->size = config.size;
	mc->rank = config.rank;
	if (config.rank < config.size) {
		ret = tern_group_join(ep->polled.engine, &config, &mc->group);
		if (ret == -FI_EINVAL)
			return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL,
					 "fi_join_collective: the set holds one address twice\n");
		return ret ? TERN_FAIL(-ret, FI_LOG_EP_CTRL, "fi_join_collective: %s\n",
				       fi_strerror(-ret))
			   : 0;
	}
	/* Where a subgroup is made from a wider one, all members of that may make the call. */
	if (addr->coll_addr == FI_ADDR_NOTAVAIL || addr->coll_addr == tern_av_set_addr(set))
		return TERN_FAIL(
			FI_EINVAL, FI_LOG_EP_CTRL,
			"fi_join_collective: the endpoint's own address is not in the set\n");
	if (!tern_is_av_set_addr(addr->coll_addr) && !tern_mc_at(ep, addr->coll_addr))
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL,
				 "fi_join_collective: coll_addr is of no group or set\n");
	return on_joined(mc, 0) ? 0 : -FI_ENOMEM;
}

static struct tern_mc *mc_of(struct fid *fid)
{
	return tern_container_of(fid, struct tern_mc, fid.fid);
}

static void mc_destroy(struct fid *fid)
{
	struct tern_mc *mc = mc_of(fid);
	struct tern_ep *ep = mc->ep;

	if (mc->group) {
		tern_group_close(mc->group);
		tern_poller_mark_pending(tern_ep_poller(ep), &ep->polled);
		tern_poller_flush(tern_ep_poller(ep));
	}
	ep->groups[mc->fid.fi_addr - FIRST_GROUP_ADDR] = NULL;
	ep->users--;
	free(mc);
}

static int mc_close(struct fid *fid)
{
	return tern_domain_close_child(mc_of(fid)->ep->domain, fid, NULL, mc_destroy);
}

static struct fi_ops fid_ops =
	TERN_FID_OPS(mc_close, tern_no_bind, tern_no_control, tern_no_ops_open);

/* Needs the lock. */
static int open_mc(struct tern_ep *ep, const struct fi_collective_addr *addr, struct fid_mc **fid,
		   void *context)
{
	struct tern_mc *mc;
	size_t slot;
	int ret;

	if (!ep->polled.engine)
		return tern_ep_not_enabled();
	if (!eq_of(ep))
		return TERN_FAIL(FI_ENOEQ, FI_LOG_EP_CTRL,
				 "fi_join_collective needs an event queue\n");
	if (!find_free_slot(ep, &slot) || !(mc = calloc(1, sizeof(*mc))))
		return -FI_ENOMEM;
	mc->fid = (struct fid_mc){ { FI_CLASS_MC, context, &fid_ops }, FIRST_GROUP_ADDR + slot };
	mc->ep = ep;
	ret = start_join(mc, addr);
	if (ret) {
		free(mc);
		return ret;
	}
	ep->groups[slot] = mc;
	ep->users++;
	ep->domain->children++;
	*fid = &mc->fid;
	tern_poller_run_tasks(tern_ep_poller(ep));
	return 0;
}

int tern_join(struct fid_ep *ep_fid, const void *addr, uint64_t flags, struct fid_mc **fid,
	      void *context)
{
	struct tern_ep *ep = tern_ep_of(&ep_fid->fid);
	int ret;

	if (!(flags & ep->caps & FI_COLLECTIVE))
		return tern_unsupported("fi_join without FI_COLLECTIVE");
	if (ep->sep || ep_fid->fid.fclass == FI_CLASS_SRX_CTX)
		return tern_unsupported("fi_join on a scalable endpoint or a context");
	if (!addr || !fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL,
				 "fi_join_collective: an argument is NULL\n");
	ret = tern_check_flags("fi_join_collective", flags, FI_COLLECTIVE | FI_SEND | FI_RECV);
	if (ret)
		return ret;
	tern_domain_lock(ep->domain);
	ret = open_mc(ep, addr, fid, context);
	tern_domain_unlock(ep->domain);
	return ret;
}
