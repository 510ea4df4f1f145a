#include "transport/rails.h"

#include "transport/multipath.h"

void tern_rails_list(const struct tern_link *link, struct tern_challenge *challenge)
{
	challenge->rail_count = link->rail_count;
	for (size_t i = 0; i < link->rail_count; i++)
		challenge->rails[i] = (struct tern_named_rail){
			{ link->rails[i].name.bytes, link->name_len },
			link->rails[i].speed_mbps,
			link->rails[i].max_datagram,
		};
}

static bool on_network(const struct tern_rail *rail, const struct tern_addr *addr)
{
	return tern_addr_match(&rail->name, addr, &rail->network_mask);
}

uint8_t tern_rails_towards(const struct tern_link *link, const struct tern_addr *addr,
			   uint8_t otherwise)
{
	/* Of several rails on one network, the first may be the very one that has failed. */
	for (uint8_t i = link->rail_count; i--;)
		if (on_network(&link->rails[i], addr))
			return i;
	return otherwise;
}

struct pairing {
	struct tern_active_conn *active;
	const struct tern_link *link;
	uint8_t near_count, far_count;
	/* How many pairs each rail is in. One that must not be used counts as in too many. */
	uint8_t near_pairs[TERN_RAILS_MAX], far_pairs[TERN_RAILS_MAX];
};

#define UNUSABLE UINT8_MAX

static const struct tern_addr *far_addr(const struct pairing *pairing, uint8_t far)
{
	const struct tern_active_conn *active = pairing->active;

	return far ? &active->multipath.set->far[far].addr : &active->path.info->dest.addr;
}

static void pair(struct pairing *pairing, uint8_t near, uint8_t far)
{
	struct tern_path *path = tern_multipath_get(pairing->active, TERN_LABEL(near, 0), far);

	pairing->near_pairs[near]++;
	pairing->far_pairs[far]++;
	if (path)
		tern_multipath_set_role(pairing->active, path, true, path->multipath.works);
	else
		pairing->active->multipath.set->lacks_pairs = true;
}

/* A link without rails knows no mask, and pairs up when its peer does. */
static bool neighbours(const struct pairing *pairing, uint8_t near, uint8_t far)
{
	return pairing->link->rail_count &&
	       on_network(&pairing->link->rails[near], far_addr(pairing, far));
}

/* Pairs each rail that has no partner with one that is in at most so many pairs. */
static void pair_up(struct pairing *pairing, uint8_t most_pairs, bool only_neighbours)
{
	for (uint8_t near = 0; near < pairing->near_count; near++) {
		for (uint8_t far = 0; far < pairing->far_count; far++) {
			uint8_t ours = pairing->near_pairs[near], theirs = pairing->far_pairs[far];

			if ((!ours || !theirs) && tern_max(ours, theirs) <= most_pairs &&
			    (!only_neighbours || neighbours(pairing, near, far)))
				pair(pairing, near, far);
		}
	}
}

/* An address that both hosts have, as on docker0, leads back to this one. */
static void rule_out_own_addresses(struct pairing *pairing)
{
	const struct tern_link *link = pairing->link;

	for (uint8_t near = 1; near < pairing->near_count; near++)
		for (uint8_t far = 1; far < pairing->far_count; far++)
			if (tern_link_same_host(link, &link->rails[near].name,
						far_addr(pairing, far)))
				pairing->near_pairs[near] = pairing->far_pairs[far] = UNUSABLE;
}

void tern_rails_pair(struct tern_active_conn *active)
{
	struct tern_path_set *set = active->multipath.set;
	const struct tern_link *link = active->path.link;
	struct pairing pairing = { active,	   link,  tern_max(link->rail_count, 1),
				   set->far_count, { 1 }, { 1 } };

	set->lacks_pairs = false;
	for (uint8_t i = 1; i < set->far_count; i++)
		if (!set->far[i].max_datagram)
			pairing.far_pairs[i] = UNUSABLE;
	/* The two names need not be on one network, and then each may have a better partner. */
	if (link->rail_count && !neighbours(&pairing, 0, 0))
		pairing.near_pairs[0] = pairing.far_pairs[0] = 0;
	rule_out_own_addresses(&pairing);
	for (uint8_t most_pairs = 0; most_pairs < TERN_RAILS_MAX; most_pairs++)
		pair_up(&pairing, most_pairs, true);
	/* Routers may join the rest. */
	pair_up(&pairing, 0, false);
	tern_multipath_choose(active);
}

void tern_rails_learn(struct tern_active_conn *active, const struct tern_challenge *challenge)
{
	struct tern_path_set *set = active->multipath.set;
	struct tern_link *link = active->path.link;

	if (set->lacks_pairs)
		tern_rails_pair(active);
	if (set->far_count)
		return;
	set->far_count = tern_max(challenge->rail_count, 1);
	for (uint8_t i = 0; i < challenge->rail_count; i++) {
		const struct tern_named_rail *rail = &challenge->rails[i];

		set->far[i].speed_mbps = rail->speed_mbps;
		if (i &&
		    link->ops->import(link, rail->name.bytes, rail->name.len, &set->far[i].addr))
			set->far[i].max_datagram = rail->max_datagram;
	}
	tern_rails_pair(active);
}
