#include "transport/spread.h"

#include "transport/failover.h"
#include "transport/multipath.h"
#include "transport/validation.h"

/* Time passes in ticks of two round trips, and at least this. */
#define TICK_MIN_NS TERN_MS
#define CONGESTED_TICKS 3
#define PING_TICKS 8
#define SETTLE_TICKS 8
#define TRIAL_TICKS 16

#define CANDIDATES 3
#define SEARCH_WAIT_MAX_NS TERN_SECOND
#define BLIND_SEARCH_WAIT_NS TERN_SECOND /* after a trial that no ping had vouched for; doubles */
#define REVIEW_NS TERN_SECOND

/* Above a host's jitter. */
#define QUEUE_NS (60 * TERN_US)
#define SHORT_QUEUE_NS (20 * TERN_US)

#define NOTABLE_LOSS 0.02f
#define POLICER_LOSS 0.08f

/* What a new path must add, as a share of the others' mean rate. */
#define LEAST_GAIN 0.3f

/* A smaller window means a crowd, to which the pings would add. */
#define WINDOW_MIN_PKTS 2

enum phase {
	WATCHING,
	PINGING,
	SETTLING,
	ON_TRIAL,
};

static uint64_t tick_ns(const struct tern_active_conn *active)
{
	return tern_max(TICK_MIN_NS, 2 * (uint64_t)active->multipath.best->info->rtt.mean_ns);
}

static void enter(struct tern_active_conn *active, enum phase phase)
{
	active->spread.phase = phase;
	active->spread.ticks = 0;
	active->spread.bytes = active->spread.busy_ns = 0;
}

static float rate(const struct tern_active_conn *active)
{
	return (float)active->spread.bytes / (float)(active->spread.busy_ns + 1);
}

/* Leaves out the times when there was little to send, or the process did not run. */
static void measure(struct tern_active_conn *active)
{
	uint64_t elapsed_ns = active->transport->now_ns - active->spread.ticked_ns;
	bool busy = elapsed_ns < 4 * tick_ns(active);

	tern_for_each_path(path, active) {
		uint32_t pkts = path->sent.arrived_pkts - path->spread.ticked_pkts;

		path->spread.ticked_pkts = path->sent.arrived_pkts;
		active->spread.bytes += busy ? (uint64_t)pkts * path->info->mtu : 0;
	}
	active->spread.busy_ns += busy ? elapsed_ns : 0;
	active->spread.ticks += busy;
	active->spread.ticked_ns = active->transport->now_ns;
}

/* Paths cannot share one flow's rate at a policer, so a policed connection gets no more. */
static bool all_congested(struct tern_active_conn *active)
{
	uint64_t lately_ns = tern_excess(active->transport->now_ns, PING_TICKS * tick_ns(active));

	tern_for_each_path(path, active) {
		const struct tern_congestion *cc = &path->congestion;

		if (path->multipath.usable &&
		    (cc->window + cc->others_window < WINDOW_MIN_PKTS || cc->policer.gap_ns > 0 ||
		     (cc->queue_ns < QUEUE_NS && cc->cut_stamp << TERN_STAMP_SHIFT <= lately_ns)))
			return false;
	}
	return true;
}

static bool same_rails(const struct tern_path *a, const struct tern_path *b)
{
	return TERN_LABEL_RAIL(a->label) == TERN_LABEL_RAIL(b->label) && a->far_rail == b->far_rail;
}

/* Each usable path in turn, of those whose rails have room for another. NULL if none has. */
static struct tern_path *next_sibling(struct tern_active_conn *active)
{
	struct tern_path *eligible[TERN_PATHS_MAX];
	uint32_t count = 0;

	tern_for_each_path(path, active) {
		uint32_t ports = 0;

		tern_for_each_path(other, active)
			ports += other->multipath.usable && same_rails(path, other);
		if (path->multipath.usable && ports < active->transport->config.paths)
			eligible[count++] = path;
	}
	return count ? eligible[active->spread.sibling++ % count] : NULL;
}

static void end_search(struct tern_active_conn *active, bool found)
{
	uint8_t failures = active->spread.failures =
		found ? 0 : tern_min(active->spread.failures + 1, 32);
	uint64_t wait_ns = tern_min(tick_ns(active) << failures / 2, SEARCH_WAIT_MAX_NS);

	if (!found && active->spread.phase == ON_TRIAL && active->spread.for_loss)
		wait_ns = BLIND_SEARCH_WAIT_NS << tern_min(failures / 2, 6);
	active->spread.search_ns = active->transport->now_ns + wait_ns;
	tern_for_each_path(path, active)
		path->spread.candidate = path->spread.on_trial = false;
	enter(active, WATCHING);
}

static void add_delay(struct tern_delays *delays, uint64_t delay_ns)
{
	delays->least_ns = delays->count++ ? tern_min(delays->least_ns, delay_ns) : delay_ns;
	delays->sum_ns += delay_ns;
}

static uint64_t mean_ns(const struct tern_delays *delays)
{
	return delays->sum_ns / tern_max(delays->count, 1);
}

/* Notes the queue of each path in use, and the round trip of each candidate. */
static void sample_and_ping(struct tern_active_conn *active)
{
	tern_for_each_path(path, active) {
		if (path->multipath.usable)
			add_delay(&path->spread.delays, path->congestion.queue_ns);
		if (!path->spread.candidate)
			continue;
		if (path->loss.echo_stamp > path->spread.sampled_stamp)
			add_delay(&path->spread.delays,
				  path->info->rtt.min_ns + path->congestion.latest_queue_ns);
		path->spread.sampled_stamp = path->loss.echo_stamp;
		tern_validation_probe(active, path);
	}
}

static void start_pinging(struct tern_active_conn *active)
{
	const struct tern_path *sibling = next_sibling(active);

	if (!sibling) {
		end_search(active, false);
		return;
	}
	for (int i = 0; i < CANDIDATES; i++) {
		struct tern_path *path = tern_failover_new_port(active, sibling);

		if (path) {
			path->spread.candidate = true;
			path->spread.sampled_stamp = path->output.last_stamp;
		}
	}
	tern_for_each_path(path, active)
		path->spread.delays = (struct tern_delays){ 0 };
	enter(active, PINGING);
	sample_and_ping(active);
}

/* It is as quick as that path would be without its queue, or else steady while the queue varies. */
static bool avoids_queue(const struct tern_path *candidate, const struct tern_path *path)
{
	const struct tern_delays *trips = &candidate->spread.delays, *queue = &path->spread.delays;

	return mean_ns(trips) < path->info->rtt.min_ns + mean_ns(queue) / 3 ||
	       8 * (mean_ns(trips) - trips->least_ns) < mean_ns(queue) - queue->least_ns;
}

/* A trial would spoil the test for a policer, which is whether slowing down ends the loss. */
static bool may_be_policed(const struct tern_active_conn *active, const struct tern_path *path)
{
	const struct tern_congestion *cc = &path->congestion;

	return cc->policer.gap_ns > 0 || (cc->loss_rate > POLICER_LOSS &&
					  active->transport->now_ns >= cc->policer.ignore_until_ns);
}

/* Loss leaves no trace in a few pings, so only a trial can tell whether it avoids that. */
static bool is_promising(struct tern_active_conn *active, const struct tern_path *candidate)
{
	if (!candidate->spread.candidate || candidate->multipath.wanted ||
	    candidate->spread.delays.count < PING_TICKS / 2)
		return false;
	active->spread.for_loss = false;
	tern_for_each_path(path, active) {
		bool queued = mean_ns(&path->spread.delays) >= SHORT_QUEUE_NS;

		if (!path->multipath.usable || !same_rails(path, candidate))
			continue;
		if (queued ? !avoids_queue(candidate, path)
			   : path->congestion.loss_rate <= NOTABLE_LOSS)
			return false;
		if (may_be_policed(active, path))
			return false;
		active->spread.for_loss |= !queued;
	}
	return true;
}

static void start_trial(struct tern_active_conn *active)
{
	tern_for_each_path(path, active) {
		if (!is_promising(active, path) || !path->multipath.works)
			continue;
		active->spread.rate_before = rate(active);
		path->spread.on_trial = true;
		tern_multipath_set_role(active, path, true, true);
		enter(active, SETTLING);
		return;
	}
	end_search(active, false);
}

static bool has_helped(struct tern_active_conn *active, const struct tern_path *newcomer)
{
	float others = (float)tern_max(active->multipath.usable - 1, 1);
	bool loses_less = false;

	tern_for_each_path(path, active)
		loses_less |= path->multipath.usable && tern_multipath_lossier(path, newcomer) &&
			      newcomer->congestion.loss_rate <= NOTABLE_LOSS;
	return (!active->spread.for_loss || loses_less) &&
	       rate(active) > active->spread.rate_before * (1 + LEAST_GAIN / others);
}

static void end_trial(struct tern_active_conn *active)
{
	struct tern_path *path = &active->path;
	bool helped;

	while (path && !(path->spread.on_trial && path->multipath.usable))
		path = path->next;
	helped = path && has_helped(active, path);
	/* What it has in flight is left to arrive. */
	if (path && !helped && active->multipath.usable > 1)
		tern_multipath_set_role(active, path, false, true);
	end_search(active, helped);
}

/* Gives up a port that loses far more than the busiest path, or carries next to nothing. */
static void review(struct tern_active_conn *active)
{
	struct tern_path *busiest = &active->path;
	uint32_t most_pkts = 0;

	tern_for_each_path(path, active) {
		uint32_t pkts = path->sent.arrived_pkts - path->spread.reviewed_pkts;

		if (path->multipath.usable && pkts >= most_pkts) {
			most_pkts = pkts;
			busiest = path;
		}
	}
	tern_for_each_path(path, active) {
		uint32_t pkts = path->sent.arrived_pkts - path->spread.reviewed_pkts;

		if (TERN_LABEL_PORT(path->label) && path->multipath.usable &&
		    path->spread.reviewed_pkts &&
		    (pkts < most_pkts / 16 || tern_multipath_lossier(path, busiest)))
			tern_multipath_set_role(active, path, false, true);
		path->spread.reviewed_pkts = path->sent.arrived_pkts;
	}
	tern_multipath_choose(active);
	active->spread.review_ns = active->transport->now_ns + REVIEW_NS;
}

static void watch(struct tern_active_conn *active)
{
	if (tern_active_has_paths(active) && active->transport->now_ns >= active->spread.review_ns)
		review(active);
	if (active->transport->now_ns < active->spread.search_ns || !all_congested(active))
		enter(active, WATCHING);
	else if (active->spread.ticks >= CONGESTED_TICKS)
		start_pinging(active);
}

void tern_spread_tick(struct tern_active_conn *active)
{
	if (!tern_multipath_may_use_ports(active)) {
		active->spread.due_ns = TERN_NEVER;
		return;
	}
	measure(active);
	switch (active->spread.phase) {
	case WATCHING:
		watch(active);
		break;
	case PINGING:
		if (active->spread.ticks < PING_TICKS)
			sample_and_ping(active);
		else
			start_trial(active);
		break;
	case SETTLING:
		if (active->spread.ticks >= SETTLE_TICKS)
			enter(active, ON_TRIAL);
		break;
	default:
		if (active->spread.ticks >= TRIAL_TICKS)
			end_trial(active);
	}
	active->spread.due_ns = active->transport->now_ns + tick_ns(active);
}
