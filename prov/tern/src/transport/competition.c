#include "transport/competition.h"

#include "transport/epoch.h"

/* A trial outlasts a few time slices, so that the other senders have had their chance to cut. */
#define TRIAL_NS (30 * TERN_MS)
#define TRIAL_ROUNDS 16
#define TRIAL_HELD_ROUNDS 1
#define TRIAL_KEPT 0.125f

/* An epoch lasts so long that trials beside TCP cost under a tenth of the time. */
#define EPOCH_NS (500 * TERN_MS)
#define EPOCH_ROUND_TRIPS 64

#define FALSE_ALARMS_MAX 4

/* A few TCP flows never cause this much loss at so small a window. Many of our own that compete
 * with each other do. */
#define LOSS_WHEN_OVERLOADED 0.1f
#define WINDOW_WHEN_OVERLOADED 3
#define OVERLOADED_NS (2 * TERN_SECOND)

#define CUBIC_C 0.4f /* packets per second cubed */
#define RENO_STEP 0.75f

/* Tiny windows that grew like TCP's would lose a third of their packets; this way, a tenth. */
#define STEP_PER_WINDOW_SQUARED 0.03f

static void start_trial(struct tern_competition *competition, float window, uint64_t bar_ns,
			uint64_t start_ns, bool scheduled)
{
	competition->trial.start_ns = start_ns;
	competition->trial.bar_ns = bar_ns;
	competition->trial.window = window;
	competition->trial.least_window = window * TRIAL_KEPT;
	competition->trial.rounds = competition->trial.held_rounds = 0;
	competition->trial.votes = 0;
	competition->trial.late_peak_ns = 0;
	competition->trial.scheduled = scheduled;
	competition->trial.decides = true;
}

static struct tern_epoch epoch_now(const struct tern_round_summary *round,
				   const struct tern_ack_signal *signal)
{
	return tern_epoch_now(signal->peer_stamp, signal->now_ns,
			      tern_max(EPOCH_NS, EPOCH_ROUND_TRIPS * round->round_trip_ns));
}

static void start_epoch(struct tern_competition *competition,
			const struct tern_round_summary *round,
			const struct tern_ack_signal *signal)
{
	struct tern_epoch epoch = epoch_now(round, signal);

	if (!competition->epoch_end_ns)
		competition->first_round_ns = signal->now_ns;
	competition->join_until_ns = competition->competing ? 0 : epoch.start_ns + TRIAL_NS;
	if (competition->competing)
		start_trial(competition, round->window,
			    tern_max(round->queue_ns / 4, round->short_ns),
			    competition->epoch_end_ns, true);
	competition->epoch_end_ns = epoch.end_ns;
	competition->competing = false;
}

/* A flow that has a path to itself keeps its queue at the floor, and its window. */
static bool may_be_squeezed(const struct tern_competition *competition,
			    const struct tern_round_summary *round)
{
	return competition->peak_queue_ns > round->floor_ns / 4 * 5 ||
	       round->window < competition->peak_window / 2;
}

static void consider_scheduled_trial(struct tern_competition *competition,
				     const struct tern_round_summary *round, uint64_t now_ns)
{
	uint64_t start_ns = competition->join_until_ns - TRIAL_NS;
	uint64_t usual_ns = tern_max(
		round->queue_ns, tern_min(competition->peak_queue_ns, round->ceiling_ns) / 3 * 2);

	if (now_ns >= competition->join_until_ns) {
		competition->join_until_ns = competition->peak_queue_ns = 0;
	} else if (round->queue_ns > round->short_ns && may_be_squeezed(competition, round)) {
		start_trial(competition, round->window, tern_max(usual_ns / 2, round->short_ns),
			    start_ns, true);
		/* Flows that have just started are still making their own queue. */
		competition->trial.decides =
			(now_ns < start_ns + TRIAL_NS / 3 || round->window < 1) &&
			now_ns > competition->first_round_ns + 2 * TRIAL_NS;
		competition->join_until_ns = 0;
	}
}

static enum tern_competition_verdict start_competing_epoch(struct tern_competition *competition,
							   const struct tern_round_summary *round,
							   const struct tern_ack_signal *signal)
{
	competition->epoch_end_ns = epoch_now(round, signal).end_ns;
	competition->competing_epochs++;
	competition->least_queue_ns = tern_min(competition->least_queue_ns, round->queue_ns);
	competition->start_queue_ns = round->queue_ns;
	competition->competing = true;
	return TERN_START_COMPETING;
}

/*
 * One scheduled trial may fail by chance, so it takes two. TCP keeps a buffer at least 70% full. A
 * queue within the ceiling may instead belong to flows that follow delay to other peers, and keep
 * other epochs. It then has room to grow by more than half.
 */
static enum tern_competition_verdict fail_trial(struct tern_competition *competition,
						const struct tern_round_summary *round,
						const struct tern_ack_signal *signal)
{
	if (!competition->competing_epochs) {
		if (competition->trial.scheduled
			    ? competition->failed_trials++ <= competition->failures_to_ignore
			    : signal->now_ns < competition->overloaded_until_ns)
			return TERN_FOLLOW_DELAY;
		competition->limit_ns = competition->trial.scheduled
						? competition->trial.late_peak_ns / 5 * 8
						: TERN_NEVER;
		competition->least_queue_ns = TERN_NEVER;
		competition->overflowed = false;
	}
	competition->confirmed = competition->competing_epochs && competition->overflowed;
	return start_competing_epoch(competition, round, signal);
}

/* A TCP flow that we have been holding down may look absent for a moment, so that takes two too. */
static enum tern_competition_verdict pass_trial(struct tern_competition *competition,
						const struct tern_round_summary *round,
						const struct tern_ack_signal *signal)
{
	competition->trial.start_ns = competition->peak_queue_ns = 0;
	if (competition->confirmed) {
		competition->confirmed = false;
		return start_competing_epoch(competition, round, signal);
	}
	if (competition->trial.scheduled)
		competition->peak_window = 0;
	if (competition->trial.scheduled && !competition->competing_epochs)
		competition->failed_trials = 0;
	competition->competing_epochs = 0;
	return TERN_FOLLOW_DELAY;
}

/* The window goes no lower than it must to show a change, or than still gives a few rounds. */
static bool has_given_enough(const struct tern_competition *competition,
			     const struct tern_round_summary *round)
{
	/* Between epochs, the flows that compete all cut together, so long rounds need no more. */
	float pkts = competition->competing_epochs && round->window > 1 ? 1 : round->window;

	return (round->window <= competition->trial.least_window ||
		round->window <= TERN_WINDOW_MIN_PKTS) &&
	       (float)round->round_trip_ns > pkts * ((float)TRIAL_NS / 4);
}

/* A scheduled trial runs to its end however it goes, so that the other flows can pass too. */
static enum tern_competition_verdict go_on_trying(struct tern_competition *competition,
						  const struct tern_round_summary *round,
						  const struct tern_ack_signal *signal)
{
	uint64_t age_ns = signal->now_ns - competition->trial.start_ns;
	bool below = round->queue_ns < competition->trial.bar_ns;
	bool holds = has_given_enough(competition, round);

	if (!competition->trial.scheduled) {
		if (below)
			return pass_trial(competition, round, signal);
		competition->trial.bar_ns =
			tern_max(competition->trial.bar_ns, round->queue_ns / 3);
	}
	if (age_ns >= TRIAL_NS / 2)
		competition->trial.late_peak_ns =
			tern_max(competition->trial.late_peak_ns, round->queue_ns);
	competition->trial.rounds++;
	competition->trial.held_rounds += holds;
	if (age_ns < TRIAL_NS) {
		if (age_ns >= TRIAL_NS / 2)
			competition->trial.votes += below ? 2 : -1;
		return holds ? TERN_HOLD : TERN_AIM_LOW;
	}
	if (!competition->trial.decides || competition->trial.votes > 0 ||
	    (!competition->trial.votes && competition->trial.scheduled &&
	     round->round_trip_ns < TRIAL_NS / 16))
		return pass_trial(competition, round, signal);
	/* Where rounds are long, the queue takes longer than that to fall. */
	if (competition->trial.rounds < TRIAL_ROUNDS &&
	    competition->trial.held_rounds <= TRIAL_HELD_ROUNDS)
		return below   ? pass_trial(competition, round, signal)
		       : holds ? TERN_HOLD
			       : TERN_AIM_LOW;
	competition->trial.start_ns = 0;
	return fail_trial(competition, round, signal);
}

static enum tern_competition_verdict raise_false_alarm(struct tern_competition *competition)
{
	competition->competing = competition->confirmed = false;
	competition->competing_epochs = 0;
	competition->peak_queue_ns = competition->failed_trials = 0;
	competition->false_alarms += competition->false_alarms < FALSE_ALARMS_MAX;
	competition->failures_to_ignore = (1 << competition->false_alarms) - 1;
	return TERN_STOP_COMPETING;
}

enum tern_competition_verdict tern_competition_judge(struct tern_competition *competition,
						     const struct tern_round_summary *round,
						     const struct tern_ack_signal *signal)
{
	if (signal->now_ns >= competition->epoch_end_ns && !competition->trial.start_ns)
		start_epoch(competition, round, signal);
	if (competition->competing && round->loss_rate > LOSS_WHEN_OVERLOADED &&
	    round->flow_window < WINDOW_WHEN_OVERLOADED) {
		competition->overloaded_until_ns = signal->now_ns + OVERLOADED_NS;
		return raise_false_alarm(competition);
	}
	if (competition->competing)
		return round->queue_ns > competition->limit_ns ? raise_false_alarm(competition)
							       : TERN_COMPETE;
	if (round->window > competition->peak_window)
		competition->peak_window = round->window;
	competition->peak_queue_ns = tern_max(competition->peak_queue_ns, round->queue_ns);
	if (competition->join_until_ns && !competition->trial.start_ns)
		consider_scheduled_trial(competition, round, signal->now_ns);
	if (!competition->trial.start_ns) {
		if (round->queue_ns <= round->ceiling_ns / 2 * 3)
			return TERN_FOLLOW_DELAY;
		start_trial(competition, round->window,
			    tern_max(round->queue_ns / 3, round->ceiling_ns / 2 * 3),
			    signal->now_ns, false);
	}
	return go_on_trying(competition, round, signal);
}

void tern_competition_on_overflow(struct tern_competition *competition, float window,
				  uint64_t now_ns)
{
	if (competition->competing) {
		competition->false_alarms = competition->failures_to_ignore = 0;
		competition->overflowed = true;
	} else if (competition->trial.start_ns && !competition->trial.scheduled) {
		/* A full queue cannot show whether demand is falling. */
		competition->trial.start_ns = now_ns;
		competition->trial.rounds = competition->trial.held_rounds = 0;
		competition->trial.least_window = window * TRIAL_KEPT;
	}
}

void tern_competition_on_cut(struct tern_competition *competition, float pkts, uint64_t now_ns)
{
	float seconds = 0.25f;

	while (CUBIC_C * seconds * seconds * seconds < pkts)
		seconds *= 1.125f;
	competition->plateau_ns = now_ns + (uint64_t)(seconds * (float)TERN_SECOND);
}

float tern_competition_step(const struct tern_competition *competition,
			    const struct tern_round_summary *round, uint64_t now_ns)
{
	float seconds = (float)(int64_t)(now_ns - competition->plateau_ns) / (float)TERN_SECOND;
	float gentle = STEP_PER_WINDOW_SQUARED * (1 + round->flow_window * round->flow_window);

	if (gentle < RENO_STEP)
		return gentle;
	return RENO_STEP +
	       3 * CUBIC_C * seconds * seconds * (float)round->round_trip_ns / (float)TERN_SECOND;
}
