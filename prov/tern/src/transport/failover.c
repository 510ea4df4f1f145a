#include "transport/failover.h"

#include "transport/handshake.h"
#include "transport/keepalive.h"
#include "transport/multipath.h"
#include "transport/rails.h"
#include "transport/retry.h"
#include "transport/sent.h"
#include "transport/validation.h"

/* Longer than a receiver delays an ack in a burst. It doubles with each probe. */
#define PROBE_MIN_NS (250 * TERN_US)

/* Then a path waits for another to be answered, and gets one last probe. */
#define QUICK_PROBES 3

/* Between the probes of a path that has failed. */
#define RETURN_MIN_NS TERN_MS
/* Its doublings, if the peer sends on a path that we cannot ack until it is validated. */
#define IN_USE_BACK_OFF_MAX 4

/* Without a packet: a path that we do not want, and a further port that we have not needed. */
#define UNWANTED_LIFE_NS (100 * TERN_MS)
#define UNUSED_LIFE_NS TERN_SECOND

/* The silence after which new ways are tried. A handshake may wait for a process to start. */
#define SEARCH_AFTER_NS (2 * TERN_MS)
#define SEARCH_HANDSHAKE_AFTER_NS (20 * TERN_MS)
/* Where many peers are silent, a busy machine is the likelier cause for this long. */
#define SEARCH_CROWD_AFTER_NS TERN_SECOND
#define CROWD_PROBES_PER_PORT 4
/* A path needs both directions, so with one route in four dead nearly half of all ports fail. */
#define SEARCH_PORTS 3
#define SEARCH_EAGERLY_NS (100 * TERN_MS)
#define PATIENT_NS (100 * TERN_MS)

static bool has_usable(struct tern_active_conn *active)
{
	return active->multipath.best->multipath.usable;
}

/* The peer was only slow. While it stays so, more probes would only lengthen its queue. */
static void note_false_alarm(struct tern_active_conn *active)
{
	uint64_t now_ns = active->transport->now_ns;

	active->failover.patience_ns = 2 * (now_ns - active->failover.searching_for_ns);
	active->failover.patient_until_ns = now_ns + PATIENT_NS + 2 * active->failover.patience_ns;
	active->failover.searching_for_ns = 0;
}

static void dismiss_stand_ins(struct tern_active_conn *active)
{
	tern_for_each_path(path, active) {
		if (path->failover.stands_in && TERN_LABEL_PORT(path->label))
			tern_multipath_set_role(active, path, false, path->multipath.works);
		path->failover.stands_in = false;
	}
}

static uint64_t wait_ns(const struct tern_path *path, uint64_t least_ns)
{
	uint8_t probes = path->failover.probes;

	return tern_min(
		tern_max(tern_rtt_probe_ns(&path->info->rtt, 0), least_ns << tern_min(probes, 16)),
		TERN_PROBE_MAX_NS);
}

/* For a path that does not work. */
static uint64_t next_probe_ns(const struct tern_active_conn *active, const struct tern_path *path)
{
	return path->failover.probes ? path->failover.probed_ns + wait_ns(path, RETURN_MIN_NS)
				     : active->transport->now_ns;
}

void tern_failover_on_packet(struct tern_active_conn *active, struct tern_path *path, uint8_t type,
			     bool new_echo)
{
	path->failover.heard_ns = active->transport->now_ns;
	if (!tern_path_validated(active, path)) {
		/* Challenging an answer could go on for ever, if we forgot the nonce each time. */
		path->failover.claimed |= type != TERN_PKT_ANSWER;
		if (type < TERN_PKT_CHALLENGE && path->failover.probes > IN_USE_BACK_OFF_MAX)
			path->failover.probes = IN_USE_BACK_OFF_MAX;
		tern_schedule_timer(active, next_probe_ns(active, path));
		return;
	}
	if (!new_echo)
		return;
	if (active->failover.searching_for_ns && path == active->multipath.best)
		note_false_alarm(active);
	path->failover.answered_ns = active->transport->now_ns;
	/* A slow reader answers old probes, and each answer must not earn it new ones. */
	if (!path->multipath.works ||
	    path->loss.echo_stamp >= path->failover.probed_ns >> TERN_STAMP_SHIFT)
		path->failover.probes = 0;
	if (!path->multipath.works || !has_usable(active)) {
		tern_multipath_set_role(active, path, path->multipath.wanted || !has_usable(active),
					true);
		if (!path->index)
			dismiss_stand_ins(active);
		tern_schedule_timer(active, active->transport->now_ns);
	}
}

static void probe(struct tern_active_conn *active, struct tern_path *path)
{
	path->failover.probes += path->failover.probes < UINT8_MAX;
	path->failover.probed_ns = active->transport->now_ns;
	path->failover.claimed = false;
	tern_validation_probe(active, path);
}

static bool awaits_echo(const struct tern_path *path)
{
	return path->output.echoable_stamp > path->loss.echo_stamp;
}

static uint64_t silent_since_ns(const struct tern_path *path)
{
	return tern_max(path->output.awaited_stamp << TERN_STAMP_SHIFT, path->failover.answered_ns);
}

/* A path on which the peer has seen what we sent after this one fell silent, or NULL. */
static struct tern_path *answered_instead(struct tern_active_conn *active,
					  const struct tern_path *silent)
{
	struct tern_path *found = NULL;

	tern_for_each_path(path, active)
		if (path != silent && path->multipath.works &&
		    path->loss.echo_stamp << TERN_STAMP_SHIFT >
			    silent_since_ns(silent) + PROBE_MIN_NS &&
		    (!found || (path->multipath.wanted && !found->multipath.wanted)))
			found = path;
	return found;
}

static void ask_the_others(struct tern_active_conn *active, const struct tern_path *silent)
{
	if (answered_instead(active, silent))
		return;
	tern_for_each_path(path, active)
		if (path != silent && !awaits_echo(path) && tern_path_validated(active, path))
			tern_validation_probe(active, path);
}

/* A port is as good as any other, so one that has failed is not waited for. */
static void fail(struct tern_active_conn *active, struct tern_path *path, struct tern_path *instead)
{
	active->transport->stats.failovers++;
	active->failover.searching_for_ns = 0;
	tern_sent_evacuate(active, path);
	tern_congestion_init(&path->congestion, 0, active->transport->now_ns);
	path->failover.probes = 0;
	tern_multipath_set_role(active, path, !TERN_LABEL_PORT(path->label), false);
	if (!has_usable(active)) {
		instead->failover.stands_in = true;
		tern_multipath_set_role(active, instead, true, true);
	}
	tern_retry_reset(active);
}

/* These return when to look at the path again. */

static uint64_t watch(struct tern_active_conn *active, struct tern_path *path)
{
	uint64_t from_ns = path->failover.probes ? path->failover.probed_ns : silent_since_ns(path);
	uint64_t due_ns = from_ns + wait_ns(path, PROBE_MIN_NS);
	struct tern_path *instead;

	if ((!awaits_echo(path) && !path->sent.in_flight_pkts) || !tern_active_has_paths(active))
		return TERN_NEVER;
	if (due_ns > active->transport->backlog.read_until_ns)
		return due_ns;
	instead = answered_instead(active, path);
	if (path->failover.probes >= QUICK_PROBES && !instead)
		return TERN_NEVER;
	if (path->failover.probes > QUICK_PROBES) {
		fail(active, path, instead);
		return active->transport->now_ns;
	}
	if (path->failover.probes)
		ask_the_others(active, path);
	probe(active, path);
	return path->failover.probed_ns + wait_ns(path, PROBE_MIN_NS);
}

static uint64_t await_return(struct tern_active_conn *active, struct tern_path *path)
{
	if (!path->failover.probes ||
	    next_probe_ns(active, path) <= active->transport->backlog.read_until_ns)
		probe(active, path);
	return next_probe_ns(active, path);
}

/* Pings are no traffic: the answer to a probe could otherwise wake an idle connection for ever. */
static bool is_worth_probing(const struct tern_active_conn *active, const struct tern_path *path)
{
	if (path->failover.claimed && !tern_path_validated(active, path))
		return true;
	return path->multipath.wanted &&
	       (active->validation.peer_searches || !tern_active_quiet(active) ||
		!tern_keepalive_saw_only_pings(active));
}

static uint64_t expiry_ns(const struct tern_active_conn *active, const struct tern_path *path)
{
	uint64_t life_ns = path->multipath.wanted ? UNUSED_LIFE_NS : UNWANTED_LIFE_NS;

	if (!path->index || path == active->multipath.best || path->sent.in_flight_pkts ||
	    (path->multipath.wanted && !TERN_LABEL_PORT(path->label)))
		return TERN_NEVER;
	return path->failover.heard_ns + life_ns +
	       4 * tern_rtt_probe_ns(&active->multipath.best->info->rtt, 0);
}

uint64_t tern_failover_on_timer(struct tern_active_conn *active)
{
	uint64_t due_ns = TERN_NEVER;

	for (struct tern_path *path = &active->path, *next; path; path = next) {
		next = path->next;
		if (expiry_ns(active, path) <= active->transport->backlog.read_until_ns) {
			tern_multipath_remove(active, path);
			continue;
		}
		due_ns = tern_min(due_ns, expiry_ns(active, path));
		if (path->multipath.works && (path->multipath.wanted || path->sent.in_flight_pkts))
			due_ns = tern_min(due_ns, watch(active, path));
		else if (is_worth_probing(active, path))
			due_ns = tern_min(due_ns, await_return(active, path));
	}
	return due_ns;
}

/* Takes turns, so that the link and the peer have forgotten a number before it is used again. */
static uint8_t next_port(struct tern_active_conn *active)
{
	if (!active->failover.last_port)
		active->failover.last_port =
			active->transport->now_ns / TERN_US % TERN_SOURCE_PORTS;
	return active->failover.last_port =
		       active->failover.last_port % (TERN_SOURCE_PORTS - 1) + 1;
}

struct tern_path *tern_failover_new_port(struct tern_active_conn *active,
					 const struct tern_path *sibling)
{
	for (int i = 1; i < TERN_SOURCE_PORTS; i++) {
		uint8_t label = TERN_LABEL(TERN_LABEL_RAIL(sibling->label), next_port(active));
		struct tern_path *path = tern_multipath_find(active, label, sibling->far_rail);

		/* The peer may have brought it into being, to try it out or to send on. */
		if (!path || !path->multipath.wanted)
			return tern_multipath_get(active, label, sibling->far_rail);
	}
	return NULL;
}

static int ports_to_try(const struct tern_active_conn *active, uint64_t silent_ns)
{
	if (!tern_multipath_may_use_ports(active) ||
	    (active->transport->now_ns < active->failover.patient_until_ns &&
	     silent_ns < active->failover.patience_ns))
		return 0;
	if (tern_retry_crowded(active->transport))
		return silent_ns >= SEARCH_CROWD_AFTER_NS &&
		       active->retry.probes % CROWD_PROBES_PER_PORT == 0;
	return silent_ns < SEARCH_EAGERLY_NS ? SEARCH_PORTS : 1;
}

static void try_path(struct tern_active_conn *active, struct tern_path *path)
{
	if (path && tern_path_validated(active, path))
		tern_validation_probe(active, path);
}

void tern_failover_search(struct tern_active_conn *active)
{
	const struct tern_path_set *set = active->multipath.set;
	const struct tern_link *link = active->path.link;
	uint64_t silent_ns = active->transport->now_ns - active->liveness.silent_since_ns;
	bool connecting = active->conn->state == TERN_CONN_CONNECTING;
	/* A host takes datagrams for its name on any interface, unless it is told not to. */
	uint8_t rails = set && set->far_count ? 0 : link->rail_count;

	if (active->retry.probes < 2 || active->liveness.port_closed ||
	    silent_ns < (connecting ? SEARCH_HANDSHAKE_AFTER_NS : SEARCH_AFTER_NS))
		return;
	if (connecting) {
		for (uint8_t rail = 1; rail < rails; rail++)
			tern_handshake_send_detour(active, TERN_LABEL(rail, 0));
		if (ports_to_try(active, silent_ns))
			tern_handshake_send_detour(active, next_port(active));
	} else if (active->conn->features & TERN_FEATURE_PATHS) {
		/* A retirement is not echoed, so it takes a ping to show that a path is silent. */
		if (active->conn->state == TERN_CONN_RETIRING &&
		    !awaits_echo(active->multipath.best))
			try_path(active, active->multipath.best);
		if (set && set->lacks_pairs)
			tern_rails_pair(active);
		for (uint8_t rail = 1; rail < rails; rail++)
			try_path(active, tern_multipath_get(active, TERN_LABEL(rail, 0), 0));
		for (int i = ports_to_try(active, silent_ns); i > 0; i--) {
			active->failover.searching_for_ns = active->liveness.silent_since_ns;
			try_path(active, tern_failover_new_port(active, active->multipath.best));
		}
	}
}
