#include "transport/congestion.h"

#include "transport/wire.h"

#define WINDOW_MIN 0.0625f
#define WINDOW_MIN_UNDER_LOSS 2.0f /* without delay, loss may be no fault of ours */
#define WINDOW_MAX ((float)TERN_SPAN_PKTS)

/* Above a host's own jitter (a GSO batch takes up to 100 us to leave), below a switch's buffer. */
#define TARGET_BASE_NS (120 * TERN_US)
/* Small windows tolerate more delay, which makes flows that share a queue converge. */
#define TARGET_SMALL_WINDOW_NS (300 * TERN_US)

#define LOSS_GAIN (1.0f / 256)
#define LOSS_SUSTAINED 0.035f
#define CUT_MOST 0.6f
#define CUT_FOR_LOSS 0.7f
#define CALM_ROUNDS_BEFORE_HASTE 3
#define STARVED_ROUNDS_BEFORE_REBASE 24
#define CUTS_PER_DRAIN 64

static float clamp(float value, float low, float high)
{
	return value < low ? low : value > high ? high : value;
}

static void start_round(struct tern_congestion *cc, uint64_t now_ns, uint64_t last_stamp)
{
	cc->round.start_ns = now_ns;
	cc->round.end_stamp = last_stamp;
	cc->round.min_path_ns = TERN_NEVER;
	cc->round.acked_pkts = cc->round.marked_pkts = 0;
	cc->round.window_full = false;
}

void tern_congestion_init(struct tern_congestion *cc, float resume_window, uint64_t now_ns)
{
	*cc = (struct tern_congestion){
		.window = TERN_WINDOW_FIRST_PKTS,
		.slow_start_until = WINDOW_MAX,
	};
	if (resume_window > 0)
		cc->window =
			clamp(resume_window, WINDOW_MIN_UNDER_LOSS, 4 * TERN_WINDOW_FIRST_PKTS);
	start_round(cc, now_ns, 0);
}

static uint64_t target_ns(const struct tern_congestion *cc, const struct tern_rtt *rtt)
{
	float smallness = cc->window < 1 ? 2 - cc->window * 4 / 3 : 2 / (2 + cc->window);

	return TARGET_BASE_NS + rtt->min_ns / 8 +
	       (uint64_t)((float)TARGET_SMALL_WINDOW_NS * smallness);
}

static void cut(struct tern_congestion *cc, float factor, float floor, uint64_t last_stamp)
{
	if (cc->window > floor)
		cc->window = clamp(cc->window * factor, floor, WINDOW_MAX);
	cc->slow_start_until = 0;
	cc->calm_rounds = 0;
	cc->cut_stamp = last_stamp;
}

static void grow(struct tern_congestion *cc, uint64_t target)
{
	/* Marks come before the delay that evens small windows out, so the steps must do that. */
	float step = clamp(cc->ever_marked ? (cc->window + 4) / 32 : cc->window / 4, 0.125f, 1);

	cc->calm_rounds = cc->delay_ns < target / 2 ? cc->calm_rounds + 1 : 0;
	/* A queue that stays empty means spare capacity, which one packet a round finds too slowly.
	 */
	if (cc->calm_rounds >= CALM_ROUNDS_BEFORE_HASTE && cc->loss_rate < LOSS_SUSTAINED)
		step += cc->window / 8;
	if (cc->round.window_full)
		cc->window = clamp(cc->window + step, WINDOW_MIN, WINDOW_MAX);
}

/*
 * A flow that starts behind a standing queue takes that for the path, and starves the flows that
 * know better. So at first, and then rarely, a delayed flow lets its packets drain for one round.
 */
static void drain_now_and_then(struct tern_congestion *cc, const struct tern_rtt *rtt)
{
	uint32_t cuts = ++cc->delay_cuts;
	/* Draining idles the path for two round trips, which a long one can seldom afford. */
	bool early = !(cuts & (cuts - 1)) && rtt->min_ns <= TERN_MS;

	if (cc->window < 2 || (!early && cuts % CUTS_PER_DRAIN))
		return;
	cc->drained_window = cc->window;
	cc->window = 1;
}

static void judge_round(struct tern_congestion *cc, struct tern_rtt *rtt, uint64_t last_stamp)
{
	uint64_t path_ns = cc->round.min_path_ns;
	uint64_t target = target_ns(cc, rtt);
	/* A long path jitters by milliseconds, and takes long to fill again after a needless cut.
	 */
	uint64_t tolerated_ns = target + (uint64_t)rtt->min_ns * 3 / 8;

	/* The least delay of the round: a standing queue raises it, a hiccup in a host does not. */
	cc->delay_ns = path_ns == TERN_NEVER ? cc->delay_ns / 2 : tern_excess(path_ns, rtt->min_ns);
	if (cc->round.marked_pkts) {
		float share = (float)cc->round.marked_pkts / (float)(cc->round.acked_pkts + 1);

		cc->ever_marked = true;
		cut(cc, clamp(1 - share / 2, CUT_MOST, 0.95f), WINDOW_MIN, last_stamp);
	} else if (cc->delay_ns <= tolerated_ns) {
		cc->starved_rounds = 0;
		grow(cc, target);
	} else if (path_ns != TERN_NEVER) {
		float excess = (float)(cc->delay_ns - tolerated_ns) / (float)path_ns;

		cut(cc, clamp(1 - 0.8f * excess, CUT_MOST, 0.98f), WINDOW_MIN, last_stamp);
		drain_now_and_then(cc, rtt);
		/* We send next to nothing, so the route grew longer or others fill the queue. */
		if (cc->window <= 1 && ++cc->starved_rounds >= STARVED_ROUNDS_BEFORE_REBASE) {
			rtt->min_ns = tern_min(path_ns, UINT32_MAX);
			cc->starved_rounds = 0;
		}
	}
}

void tern_congestion_on_ack(struct tern_congestion *cc, struct tern_rtt *rtt,
			    const struct tern_ack_signal *signal)
{
	uint64_t round_ns;

	cc->round.acked_pkts += signal->acked_pkts;
	if (cc->loss_rate > LOSS_GAIN / 16)
		cc->loss_rate /= 1 + LOSS_GAIN * (float)signal->acked_pkts;
	if (signal->echo_stamp > cc->cut_stamp) {
		cc->round.marked_pkts += signal->marked_pkts;
		cc->round.min_path_ns = tern_min(cc->round.min_path_ns, signal->path_ns);
	}
	if (cc->window < cc->slow_start_until && cc->round.window_full &&
	    (signal->path_ns == TERN_NEVER ||
	     signal->path_ns < rtt->min_ns + target_ns(cc, rtt) / 2))
		cc->window = clamp(cc->window + (float)signal->acked_pkts, WINDOW_MIN, WINDOW_MAX);
	if (signal->echo_stamp <= cc->round.end_stamp)
		return;

	if (cc->drained_window > 0) {
		cc->window = cc->drained_window;
		cc->drained_window = 0;
	} else {
		round_ns =
			tern_max(tern_excess(signal->now_ns, cc->round.start_ns), rtt->min_ns + 1);
		cc->path_pkts = (uint32_t)((float)cc->round.acked_pkts * (float)rtt->min_ns /
					   (float)round_ns);
		judge_round(cc, rtt, signal->last_stamp);
	}
	start_round(cc, signal->now_ns, signal->last_stamp);
}

void tern_congestion_on_loss(struct tern_congestion *cc, const struct tern_rtt *rtt,
			     uint64_t lost_stamp, uint64_t last_stamp)
{
	bool queued = cc->delay_ns > target_ns(cc, rtt) / 2;

	cc->loss_rate += LOSS_GAIN * (1 - cc->loss_rate);
	cc->undo_losses++;
	if (lost_stamp <= cc->cut_stamp || (!queued && cc->loss_rate < LOSS_SUSTAINED))
		return;
	cc->undo_window = cc->window;
	cc->undo_losses = 1;
	cut(cc, CUT_FOR_LOSS, queued ? 1 : WINDOW_MIN_UNDER_LOSS, last_stamp);
}

void tern_congestion_on_spurious(struct tern_congestion *cc, uint32_t pkts)
{
	cc->loss_rate = clamp(cc->loss_rate - LOSS_GAIN * (float)pkts, 0, 1);
	cc->undo_losses = tern_excess(cc->undo_losses, pkts);
	if (cc->undo_losses)
		return;
	cc->window = clamp(cc->undo_window, cc->window, WINDOW_MAX);
	cc->undo_window = 0;
}

uint32_t tern_congestion_burst_pkts(const struct tern_congestion *cc, const struct tern_rtt *rtt)
{
	if (rtt->mean_ns <= TERN_MS)
		return TERN_SPAN_PKTS;
	return 2 + (uint32_t)(cc->window * (float)TERN_MS / (float)rtt->mean_ns);
}

uint64_t tern_congestion_gap_ns(const struct tern_congestion *cc, const struct tern_rtt *rtt)
{
	float gap_ns;

	if (cc->window >= 1 && rtt->min_ns <= TERN_MS)
		return 0;
	gap_ns = (float)(rtt->min_ns + cc->delay_ns) / cc->window;
	/* On a long path pacing only spreads the window out, and must leave it room to grow. */
	if (cc->window >= 1)
		gap_ns /= cc->window < cc->slow_start_until ? 2.5f : 1.25f;
	return (uint64_t)clamp(gap_ns, 0, (float)TERN_PROBE_MAX_NS);
}
