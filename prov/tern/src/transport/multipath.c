#include "transport/multipath.h"

#include <stdlib.h>

#include "transport/fallback.h"
#include "transport/schedule.h"
#include "transport/sent.h"

/* By then the link may have given the port numbers new sockets, and so new routes. */
#define PORTS_KEPT_NS TERN_SECOND

/* A rail that is this many times slower than another adds more delay than bandwidth. */
#define FAR_SLOWER 8

struct further_path {
	struct tern_path path;
	struct tern_path_info info;
};

/* Keeps what names the path, and its role. */
static void restart(struct tern_path *path, uint64_t now_ns)
{
	uint64_t stamp = now_ns >> TERN_STAMP_SHIFT;

	*path = (struct tern_path){
		.link = path->link,
		.info = path->info,
		.index = path->index,
		.label = path->label,
		.far_rail = path->far_rail,
		.multipath = path->multipath,
		.output = { .last_stamp = stamp, .echoable_stamp = stamp },
		.loss = { .echo_stamp = stamp, .reorder_due_ns = TERN_NEVER },
		.failover = { .heard_ns = now_ns,
			      .probed_ns = path->failover.probed_ns,
			      .stands_in = path->failover.stands_in,
			      .probes = path->multipath.works ? 0 : path->failover.probes },
	};
	tern_list_init(&path->sent.in_flight);
	tern_congestion_init(&path->congestion, path->info->resume_window, now_ns);
}

void tern_multipath_start(struct tern_active_conn *active)
{
	struct tern_path *path = &active->path;

	path->link = active->transport->config.link;
	path->info = &active->conn->path_info;
	path->multipath = (struct tern_path_role){ true, true, true };
	restart(path, active->transport->now_ns);
	active->multipath.best = path;
	active->multipath.usable = 1;
}

struct tern_path_set *tern_multipath_set(struct tern_active_conn *active)
{
	struct tern_path_set *set = active->multipath.set;

	if (!set && (set = active->multipath.set = calloc(1, sizeof(*set)))) {
		set->far[0].validated = true;
		set->far[0].max_datagram = active->path.info->mtu_limit;
		tern_list_init(&set->link);
	}
	return set;
}

struct tern_path *tern_multipath_find(struct tern_active_conn *active, uint8_t label,
				      uint8_t far_rail)
{
	tern_for_each_path(path, active)
		if (path->label == label && path->far_rail == far_rail)
			return path;
	return NULL;
}

/* Another port between the same two interfaces most likely takes the same datagrams. */
static struct tern_path_info info_for(struct tern_active_conn *active, uint8_t label,
				      uint8_t far_rail)
{
	const struct tern_link *link = active->path.link;
	const struct tern_far_rail *far = &active->multipath.set->far[far_rail];
	const struct tern_dest *first = &active->path.info->dest;
	uint8_t rail = TERN_LABEL_RAIL(label);
	const struct tern_path *sibling =
		tern_multipath_find(active, TERN_LABEL(rail, 0), far_rail);
	struct tern_path_info info = {
		.dest = { .addr = far_rail ? far->addr : first->addr,
			  .local = link->rail_count ? rail : first->local,
			  .port = link->has_ports && active->transport->config.paths > 1
					  ? TERN_LABEL_PORT(label)
					  : 0 },
		.mtu = sibling ? sibling->info->mtu : TERN_DATAGRAM_MIN,
		.mtu_limit = tern_min(far->max_datagram,
				      rail ? link->rails[rail].max_datagram : link->max_datagram),
	};

	if (sibling)
		tern_fallback_inherit(&info, sibling->info);
	return info;
}

static void append(struct tern_active_conn *active, struct tern_path *path)
{
	struct tern_path *last = &active->path;

	while (last->next)
		last = last->next;
	last->next = path;
}

struct tern_path *tern_multipath_get(struct tern_active_conn *active, uint8_t label,
				     uint8_t far_rail)
{
	struct tern_path *path = tern_multipath_find(active, label, far_rail);
	struct further_path *further;
	struct tern_path_set *set;
	uint8_t index = 1;

	if (path || !(set = tern_multipath_set(active)))
		return path;
	while (index < TERN_PATHS_MAX && set->by_index[index])
		index++;
	if (index == TERN_PATHS_MAX || !(further = malloc(sizeof(*further))))
		return NULL;
	further->info = info_for(active, label, far_rail);
	further->path = (struct tern_path){ .link = active->path.link,
					    .info = &further->info,
					    .index = index,
					    .label = label,
					    .far_rail = far_rail };
	path = set->by_index[index] = &further->path;
	restart(path, active->transport->now_ns);
	append(active, path);
	return path;
}

static void free_path(struct tern_path_set *set, struct tern_path *path)
{
	set->by_index[path->index] = NULL;
	path->link->ops->forget(path->link, &path->info->dest);
	free(path);
}

static void free_set(struct tern_link *link, struct tern_path_set *set)
{
	for (size_t i = 1; i < TERN_PATHS_MAX; i++)
		if (set->by_index[i])
			free_path(set, set->by_index[i]);
	if (set->moved)
		link->ops->forget(link, &set->moved_info.dest);
	free(set);
}

void tern_multipath_remove(struct tern_active_conn *active, struct tern_path *path)
{
	struct tern_path *before = &active->path;

	tern_sent_evacuate(active, path);
	while (before->next != path)
		before = before->next;
	before->next = path->next;
	if (active->multipath.best == path)
		active->multipath.best = &active->path;
	free_path(active->multipath.set, path);
	tern_multipath_choose(active);
}

void tern_multipath_set_role(struct tern_active_conn *active, struct tern_path *path, bool wanted,
			     bool works)
{
	path->multipath.wanted = wanted;
	path->multipath.works = works;
	tern_multipath_choose(active);
	if (path->multipath.usable && !tern_active_drained(active))
		tern_schedule_send(active);
}

/* Of the slower end; 0 if either is unknown. */
static uint64_t speed_mbps(const struct tern_active_conn *active, const struct tern_path *path)
{
	if (!path->link->rail_count || !active->multipath.set)
		return 0;
	return tern_min(path->link->rails[TERN_LABEL_RAIL(path->label)].speed_mbps,
			active->multipath.set->far[path->far_rail].speed_mbps);
}

bool tern_multipath_lossier(const struct tern_path *path, const struct tern_path *other)
{
	return path->congestion.loss_rate > 0.02f + 4 * other->congestion.loss_rate;
}

/* Clear differences only, so that both ends mostly agree, and acks ride on replies. */
static bool better(const struct tern_active_conn *active, const struct tern_path *path,
		   const struct tern_path *other)
{
	const struct tern_rtt *rtt = &path->info->rtt, *other_rtt = &other->info->rtt;
	uint64_t speed = speed_mbps(active, path), other_speed = speed_mbps(active, other);

	if (tern_multipath_lossier(path, other) || tern_multipath_lossier(other, path))
		return tern_multipath_lossier(other, path);
	if (speed && other_speed && speed != other_speed)
		return speed > other_speed;
	return rtt->mean_ns && 2 * (uint64_t)rtt->min_ns + TERN_PROBE_MIN_NS < other_rtt->min_ns;
}

void tern_multipath_choose(struct tern_active_conn *active)
{
	struct tern_path *best = NULL;
	uint64_t top_speed = 0;
	uint32_t count = 0;

	tern_for_each_path(path, active)
		if (path->multipath.wanted && path->multipath.works && path->link->spare_slow_rails)
			top_speed = tern_max(top_speed, speed_mbps(active, path));
	tern_for_each_path(path, active) {
		uint64_t speed = speed_mbps(active, path);

		path->multipath.usable = path->multipath.wanted && path->multipath.works &&
					 (!speed || speed * FAR_SLOWER > top_speed);
		count += path->multipath.usable;
		if (path->multipath.usable && (!best || better(active, path, best)))
			best = path;
	}
	if (best)
		active->multipath.best = best;
	active->multipath.usable = tern_max(count, 1);
}

void tern_multipath_doubt_name(struct tern_active_conn *active)
{
	active->multipath.set->far[0] =
		(struct tern_far_rail){ .max_datagram = active->path.info->mtu_limit };
	tern_multipath_set_role(active, &active->path, true, false);
}

void tern_multipath_move(struct tern_active_conn *active, const struct tern_addr *addr)
{
	struct tern_path_set *set = active->multipath.set;
	struct tern_path *first = &active->path;
	struct tern_path_info *info = &set->moved_info;

	for (size_t i = 1; i < TERN_PATHS_MAX; i++)
		if (set->by_index[i] && !set->by_index[i]->far_rail)
			tern_multipath_remove(active, set->by_index[i]);
	tern_sent_evacuate(active, first);
	first->link->ops->forget(first->link, &first->info->dest);
	if (!set->moved)
		*info = *first->info;
	set->moved = set->far[0].validated = true;
	first->info = info;
	/* A new port alone is the same way through the network. */
	if (!tern_link_same_host(first->link, addr, &info->dest.addr)) {
		info->rtt = (struct tern_rtt){ 0 };
		tern_congestion_init(&first->congestion, 0, active->transport->now_ns);
	}
	info->dest.addr = *addr;
	tern_multipath_set_role(active, first, true, true);
}

bool tern_multipath_may_use_ports(const struct tern_active_conn *active)
{
	const struct tern_link *link = active->path.link;

	return link->has_ports && active->transport->config.paths > 1 &&
	       !active->conn->on_shortcut &&
	       (!tern_conn_connected(active->conn) ||
		active->conn->features & TERN_FEATURE_PATHS) &&
	       !tern_link_same_host(link, &link->name, &active->path.info->dest.addr);
}

void tern_multipath_clear(struct tern_active_conn *active)
{
	struct tern_path *first = &active->path;

	if (active->multipath.set)
		free_set(first->link, active->multipath.set);
	active->multipath.set = NULL;
	active->multipath.best = first;
	first->next = NULL;
	first->info = &active->conn->path_info;
}

static struct tern_path_set *find_parked(const struct tern_transport *transport, uint32_t slot)
{
	if (tern_likely(!transport->parked.count))
		return NULL;
	tern_hash_for_each(link, &transport->parked, slot) {
		struct tern_path_set *set =
			tern_container_of(link, struct tern_path_set, node.link);

		if (set->slot == slot)
			return set;
	}
	return NULL;
}

static struct tern_path_set *take_parked(struct tern_transport *transport, uint32_t slot)
{
	struct tern_path_set *set = find_parked(transport, slot);

	if (!set)
		return NULL;
	transport->evictable_count -= !tern_list_empty(&set->link);
	tern_list_remove(&set->link);
	tern_hash_remove(&transport->parked, &set->node);
	tern_hash_trim(&transport->parked);
	return set;
}

void tern_multipath_park(struct tern_active_conn *active)
{
	struct tern_transport *transport = active->transport;
	struct tern_path_set *set = active->multipath.set;
	bool essential;

	tern_for_each_path(path, active)
		path->info->resume_window = tern_max((uint16_t)path->congestion.window, 1);
	if (tern_likely(!set))
		return;
	for (size_t i = 1; i < TERN_PATHS_MAX; i++)
		if (set->by_index[i] && !set->by_index[i]->multipath.wanted)
			tern_multipath_remove(active, set->by_index[i]);
	/* Without its set, such a connection would send to the wrong address. */
	essential = set->moved || !set->far[0].validated;
	if (!tern_conn_connected(active->conn) ||
	    (!essential && !tern_active_has_paths(active) && !active->path.link->rail_count)) {
		tern_multipath_clear(active);
		return;
	}
	set->slot = active->conn->channel.slot;
	set->parked_ns = transport->now_ns;
	set->first_role = active->path.multipath;
	set->move.tries = 0;
	tern_hash_insert(&transport->parked, &set->node, set->slot);
	if (essential)
		return;
	tern_list_append(&transport->evictable, &set->link);
	if (++transport->evictable_count > TERN_PARKED_MAX) {
		set = tern_list_first(&transport->evictable, struct tern_path_set, link);
		free_set(transport->config.link, take_parked(transport, set->slot));
	}
}

void tern_multipath_unpark(struct tern_active_conn *active)
{
	struct tern_path_set *set = take_parked(active->transport, active->conn->channel.slot);
	struct tern_path *first = &active->path;
	uint64_t now_ns = active->transport->now_ns;

	if (tern_likely(!set))
		return;
	active->multipath.set = set;
	first->multipath = set->first_role;
	if (set->moved)
		first->info = &set->moved_info;
	restart(first, now_ns);
	for (size_t i = 1; i < TERN_PATHS_MAX; i++) {
		struct tern_path *path = set->by_index[i];

		if (!path)
			continue;
		if (TERN_LABEL_PORT(path->label) && set->first_role.works &&
		    now_ns - set->parked_ns > PORTS_KEPT_NS) {
			free_path(set, path);
		} else {
			restart(path, now_ns);
			append(active, path);
		}
	}
	tern_multipath_choose(active);
}

void tern_multipath_forget(struct tern_transport *transport, const struct tern_conn *conn)
{
	struct tern_path_set *set = take_parked(transport, conn->channel.slot);

	if (set)
		free_set(transport->config.link, set);
}

static void count_path(const struct tern_path_role *role, struct tern_peer_stats *stats)
{
	stats->paths += role->usable;
	stats->failed_paths += role->wanted && !role->works;
}

void tern_multipath_stats(const struct tern_transport *transport, const struct tern_conn *conn,
			  struct tern_peer_stats *stats)
{
	const struct tern_active_conn *active = tern_conn_active(conn);
	const struct tern_path_set *set =
		active ? active->multipath.set : find_parked(transport, conn->channel.slot);

	stats->paths = !set && tern_conn_connected(conn);
	stats->failed_paths = 0;
	if (!set)
		return;
	count_path(active ? &active->path.multipath : &set->first_role, stats);
	for (size_t i = 1; i < TERN_PATHS_MAX; i++)
		if (set->by_index[i])
			count_path(&set->by_index[i]->multipath, stats);
}
