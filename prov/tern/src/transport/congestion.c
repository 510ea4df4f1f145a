#include "transport/congestion.h"

#include "transport/wire.h"

#define WINDOW_MIN TERN_WINDOW_MIN_PKTS
#define WINDOW_MIN_UNDER_LOSS 2.0f /* without delay, loss may be no fault of ours */
#define WINDOW_MAX ((float)TERN_SPAN_PKTS)

/* Above a host's own jitter (a GSO batch takes up to 100 us to leave), below a switch's buffer. */
#define TARGET_BASE_NS (120 * TERN_US)
/* Small windows tolerate more delay, which makes flows that share a queue converge. */
#define TARGET_SMALL_WINDOW_NS (300 * TERN_US)

/* A burst can overflow a short queue that has gone again when the loss is noticed. */
#define QUEUE_MEMORY_NS (2 * TERN_MS)

#define LOSS_GAIN (1.0f / 256)
#define LOSS_SUSTAINED 0.035f
#define CUT_MOST 0.6f
#define CUT_FOR_LOSS 0.7f
#define CALM_ROUNDS_BEFORE_FAST_GROWTH 3
#define CUTS_PER_DRAIN 64
#define EPOCHS_BEFORE_REBASE 16

static float clamp(float value, float low, float high)
{
	return value < low ? low : value > high ? high : value;
}

static void start_round(struct tern_congestion *cc, uint64_t now_ns, uint64_t last_stamp)
{
	cc->round.start_ns = now_ns;
	cc->round.end_stamp = last_stamp;
	cc->round.least_queue_ns = cc->round.least_return_ns = TERN_NEVER;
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

/*
 * A connection's paths may meet in one queue, and must then take one flow's share of it (RFC 6356).
 * So each tolerates the delay that their sum would, and they divide one flow's growth among them.
 */
static float part_of_flow(const struct tern_congestion *cc)
{
	return cc->window / (cc->window + cc->others_window);
}

/* Under half of this, the queue counts as empty. */
static uint64_t target_ns(const struct tern_congestion *cc, float window)
{
	float sum = window > 0 ? window + cc->others_window : 0;
	float smallness = sum < 1 ? 2 - sum * 4 / 3 : 2 / (2 + sum);

	return TARGET_BASE_NS + cc->base_ns / 8 +
	       (uint64_t)((float)TARGET_SMALL_WINDOW_NS * smallness);
}

/* A long path jitters by milliseconds, and takes long to fill again after a needless cut. */
static uint64_t tolerated_ns(const struct tern_congestion *cc, float window)
{
	return target_ns(cc, window) + cc->base_ns * 3 / 8;
}

static struct tern_round_summary summarise(const struct tern_congestion *cc, uint64_t queue_ns)
{
	return (struct tern_round_summary){
		.queue_ns = queue_ns,
		.round_trip_ns = cc->base_ns + queue_ns,
		.short_ns = target_ns(cc, WINDOW_MAX) / 4 * 5,
		.floor_ns = tolerated_ns(cc, WINDOW_MAX),
		.ceiling_ns = tolerated_ns(cc, 0),
		.window = cc->window,
		.loss_rate = cc->loss_rate,
		.flow_window = cc->window + cc->others_window,
	};
}

static void cut(struct tern_congestion *cc, float factor, float floor, uint64_t last_stamp)
{
	if (cc->window > floor)
		cc->window = clamp(cc->window * factor, floor, WINDOW_MAX);
	cc->slow_start_until = 0;
	cc->calm_rounds = 0;
	cc->cut_stamp = last_stamp;
}

/* Marks come before the delay that evens small windows out, so then the steps must do that. */
static float delay_step(const struct tern_congestion *cc)
{
	return clamp(cc->ever_marked ? (cc->window + 4) / 32 : cc->window / 4, 0.125f, 1);
}

static void grow(struct tern_congestion *cc, float step)
{
	step *= part_of_flow(cc);
	cc->calm_rounds = cc->queue_ns < target_ns(cc, cc->window) / 2 ? cc->calm_rounds + 1 : 0;
	/* A queue that stays empty means spare capacity, which such steps find too slowly. */
	if (cc->calm_rounds >= CALM_ROUNDS_BEFORE_FAST_GROWTH && cc->loss_rate < LOSS_SUSTAINED)
		step += cc->window / 8;
	if (cc->round.window_full)
		cc->window = clamp(cc->window + step, WINDOW_MIN, WINDOW_MAX);
}

/*
 * A flow that starts behind a standing queue takes that for the path, and starves the flows that
 * measured it right. So at first, and then rarely, a delayed flow lets its packets drain for one
 * round.
 */
static void drain_now_and_then(struct tern_congestion *cc)
{
	uint32_t cuts = ++cc->delay_cuts;
	/* Draining idles the path for two round trips, which a long one can seldom afford. */
	bool early = !(cuts & (cuts - 1)) && cc->base_ns <= TERN_MS;

	if (cc->window < 2 || (!early && cuts % CUTS_PER_DRAIN))
		return;
	cc->drained_window = cc->window;
	cc->window = 1;
}

static void start_competing(struct tern_congestion *cc, struct tern_rtt *rtt, uint64_t now_ns)
{
	struct tern_competition *competition = &cc->competition;

	cc->window = clamp(competition->trial.window, WINDOW_MIN_UNDER_LOSS, WINDOW_MAX);
	cc->loss_rate = clamp(cc->loss_rate, 0, LOSS_SUSTAINED);
	/* The others took the queue while we gave way, and one packet a round would not win it
	 * back. */
	if (!competition->overflowed) {
		cc->slow_start_until = WINDOW_MAX;
		tern_competition_on_cut(competition, 0, now_ns);
	}
	/* A delay that outlasts this many trials is no queue: the route has grown longer. */
	if (competition->competing_epochs == EPOCHS_BEFORE_REBASE) {
		rtt->min_ns = tern_min(rtt->min_ns + competition->least_queue_ns, UINT32_MAX);
		competition->competing_epochs = 1;
		competition->least_queue_ns = TERN_NEVER;
	}
}

/* Cuts if the standing queue is longer than aimed for, and grows if even this round's is not. */
static void aim_at(struct tern_congestion *cc, uint64_t aim_ns, float step, uint64_t standing_ns,
		   uint64_t last_stamp)
{
	float excess =
		(float)tern_excess(standing_ns, aim_ns) / (float)(cc->base_ns + standing_ns + 1);

	if (standing_ns > aim_ns)
		cut(cc, clamp(1 - 0.8f * excess, CUT_MOST, 0.98f), WINDOW_MIN, last_stamp);
	else if (cc->queue_ns <= aim_ns)
		grow(cc, step);
}

static void judge_delay(struct tern_congestion *cc, struct tern_rtt *rtt,
			const struct tern_ack_signal *signal)
{
	uint64_t standing_ns = tern_standing_ns(
		&cc->standing, cc->queue_ns, signal->now_ns - cc->round.start_ns, signal->now_ns);
	struct tern_round_summary round = summarise(cc, standing_ns);
	uint64_t aim_ns = tolerated_ns(cc, cc->window);

	switch (tern_competition_judge(&cc->competition, &round, signal)) {
	case TERN_FOLLOW_DELAY:
		aim_at(cc, aim_ns, delay_step(cc), standing_ns, signal->last_stamp);
		if (standing_ns > aim_ns)
			drain_now_and_then(cc);
		break;
	case TERN_AIM_LOW:
		aim_at(cc, aim_ns / 5, clamp(cc->window / 8, 0, 1), standing_ns,
		       signal->last_stamp);
		break;
	case TERN_HOLD:
		break;
	case TERN_STOP_COMPETING:
		cc->window = cc->competition.trial.window;
		cut(cc, 1, WINDOW_MIN, signal->last_stamp);
		break;
	case TERN_START_COMPETING:
		start_competing(cc, rtt, signal->now_ns);
		break;
	case TERN_COMPETE:
		/* A loss cuts one path only, so growth is divided twice. */
		grow(cc, tern_competition_step(&cc->competition, &round, signal->now_ns) *
				 part_of_flow(cc));
		break;
	}
}

/* With the window unused and no queue there is nothing to decide, as in each round of a ping-pong.
 */
static bool is_light_round(const struct tern_congestion *cc)
{
	return !cc->round.window_full && cc->queue_ns < TARGET_BASE_NS / 2 &&
	       !tern_competition_active(&cc->competition);
}

static void judge_round(struct tern_congestion *cc, struct tern_rtt *rtt,
			const struct tern_ack_signal *signal)
{
	bool measured = cc->round.least_queue_ns != TERN_NEVER;

	/* The least delay of the round: a standing queue raises it, a hiccup in a host does not. */
	if (measured)
		cc->queue_ns = cc->round.least_queue_ns;
	if (cc->round.marked_pkts) {
		float share = (float)cc->round.marked_pkts / (float)(cc->round.acked_pkts + 1);

		cc->ever_marked = true;
		cut(cc, clamp(1 - share / 2, CUT_MOST, 0.95f), WINDOW_MIN, signal->last_stamp);
	} else if (measured && is_light_round(cc)) {
		cc->calm_rounds++;
	} else if (measured) {
		judge_delay(cc, rtt, signal);
	} else if (signal->echo_stamp > cc->cut_stamp) {
		/* The link hides waits, so only loss can tell. */
		cc->latest_queue_ns = cc->queue_ns /= 2;
		if (cc->queue_ns <= tolerated_ns(cc, cc->window))
			grow(cc, delay_step(cc));
	}
}

static void end_round(struct tern_congestion *cc, struct tern_rtt *rtt,
		      const struct tern_ack_signal *signal)
{
	uint64_t round_ns =
		tern_max(tern_excess(signal->now_ns, cc->round.start_ns), cc->base_ns + 1);

	/* A queue on the way back makes the path longer, beyond what flows like this one keep
	 * there. */
	if (cc->round.least_return_ns != TERN_NEVER)
		cc->return_queue_ns = tern_excess(cc->round.least_return_ns,
						  TARGET_BASE_NS + 2 * TARGET_SMALL_WINDOW_NS);
	if (cc->drained_window > 0) {
		cc->window = cc->drained_window;
		cc->drained_window = 0;
	} else {
		cc->path_pkts = (uint32_t)((float)cc->round.acked_pkts * (float)cc->base_ns /
					   (float)round_ns);
		judge_round(cc, rtt, signal);
	}
	start_round(cc, signal->now_ns, signal->last_stamp);
}

/* Slow start ends with the first sign of a queue, or, beside TCP, once the queue has doubled. */
static bool has_room_for_slow_start(const struct tern_congestion *cc, uint64_t queue_ns)
{
	if (queue_ns == TERN_NEVER || queue_ns < target_ns(cc, cc->window) / 2)
		return true;
	return cc->competition.competing && queue_ns < 2 * cc->competition.start_queue_ns;
}

void tern_congestion_on_ack(struct tern_congestion *cc, struct tern_rtt *rtt,
			    const struct tern_ack_signal *signal)
{
	cc->others_window = signal->others_window;
	cc->round.acked_pkts += signal->acked_pkts;
	tern_standing_on_stall(&cc->standing, signal->host_ns);
	if (signal->queue_ns != TERN_NEVER) {
		cc->latest_queue_ns = signal->queue_ns;
		if (signal->queue_ns > TARGET_BASE_NS + cc->base_ns / 8)
			cc->queue_seen_at_ns = signal->now_ns;
		cc->round.least_return_ns =
			tern_min(cc->round.least_return_ns, signal->return_queue_ns);
	}
	cc->base_ns = rtt->min_ns + cc->return_queue_ns;
	if (cc->loss_rate > LOSS_GAIN / 16)
		cc->loss_rate /= 1 + LOSS_GAIN * (float)signal->acked_pkts;
	if (tern_unlikely(cc->policer.sample.start_ns))
		tern_policer_on_ack(&cc->policer, rtt, signal);
	if (signal->echo_stamp > cc->cut_stamp) {
		cc->round.marked_pkts += signal->marked_pkts;
		cc->round.least_queue_ns = tern_min(cc->round.least_queue_ns, signal->queue_ns);
	}
	if (cc->window < cc->slow_start_until && cc->round.window_full &&
	    has_room_for_slow_start(cc, signal->queue_ns))
		cc->window = clamp(cc->window + (float)signal->acked_pkts, WINDOW_MIN, WINDOW_MAX);
	if (signal->echo_stamp > cc->round.end_stamp)
		end_round(cc, rtt, signal);
}

void tern_congestion_on_loss(struct tern_congestion *cc, uint64_t lost_stamp, uint64_t last_stamp,
			     uint64_t now_ns)
{
	bool queued = cc->latest_queue_ns > target_ns(cc, cc->window) ||
		      cc->queue_ns > target_ns(cc, cc->window) / 2;
	bool overflowed_before = cc->competition.overflowed;

	cc->loss_rate += LOSS_GAIN * (1 - cc->loss_rate);
	cc->undo_losses++;
	if (queued)
		tern_competition_on_overflow(&cc->competition, cc->window, now_ns);
	else if (now_ns > cc->queue_seen_at_ns + QUEUE_MEMORY_NS)
		tern_policer_on_loss(&cc->policer, now_ns);
	if (lost_stamp <= cc->cut_stamp || (!queued && cc->loss_rate < LOSS_SUSTAINED))
		return;
	cc->undo_window = cc->window;
	cc->undo_losses = 1;
	/* A slow start beside TCP overflows the queue on purpose, to make TCP give way. It goes on
	 * to a second overflow, to take the room that TCP then leaves. */
	if (cc->competition.competing && cc->window < cc->slow_start_until && !overflowed_before)
		cc->cut_stamp = last_stamp;
	else if (cc->competition.competing && cc->window < cc->slow_start_until)
		cut(cc, 1, WINDOW_MIN, last_stamp);
	else
		cut(cc, CUT_FOR_LOSS, queued ? WINDOW_MIN : WINDOW_MIN_UNDER_LOSS, last_stamp);
	if (cc->competition.competing)
		tern_competition_on_cut(&cc->competition, cc->undo_window - cc->window, now_ns);
}

void tern_congestion_on_spurious(struct tern_congestion *cc, uint32_t pkts)
{
	cc->loss_rate = clamp(cc->loss_rate - LOSS_GAIN * (float)pkts, 0, 1);
	tern_policer_on_spurious(&cc->policer, pkts);
	cc->undo_losses = tern_excess(cc->undo_losses, pkts);
	if (cc->undo_losses)
		return;
	cc->window = clamp(cc->undo_window, cc->window, WINDOW_MAX);
	cc->undo_window = 0;
}

uint32_t tern_congestion_burst_pkts(const struct tern_congestion *cc, const struct tern_rtt *rtt)
{
	uint32_t pkts = TERN_SPAN_PKTS;

	if (tern_unlikely(rtt->mean_ns > TERN_MS))
		pkts = 2 + (uint32_t)(cc->window * (float)TERN_MS / (float)rtt->mean_ns);
	if (tern_unlikely(cc->policer.gap_ns > 0))
		pkts = tern_min(pkts, 1 + (uint32_t)((float)TERN_MS / (cc->policer.gap_ns + 1)));
	return pkts;
}

uint64_t tern_congestion_gap_ns(const struct tern_congestion *cc)
{
	uint64_t round_trip_ns = cc->base_ns + cc->queue_ns;
	float gap_ns = 0;

	if (tern_unlikely(cc->window < 1))
		gap_ns = (float)round_trip_ns / cc->window;
	/* On a long path pacing only spreads the window out, and must leave it room to grow. */
	else if (tern_unlikely(round_trip_ns > TERN_MS))
		gap_ns = (float)round_trip_ns / cc->window /
			 (cc->window < cc->slow_start_until ? 2.5f : 1.25f);
	else if (tern_likely(cc->policer.gap_ns <= 0))
		return 0;
	return (uint64_t)clamp(clamp(gap_ns, cc->policer.gap_ns, (float)TERN_PROBE_MAX_NS), 0,
			       (float)TERN_PROBE_MAX_NS);
}
