#include "transport/policer.h"

#include "transport/epoch.h"

#define SAMPLE_NS (10 * TERN_MS)
#define SAMPLE_ROUND_TRIPS 4
#define SAMPLE_PKTS 64
#define PAUSE_SAMPLES 4

/* The share of losses that starts a limit, and the share that lowers one. */
#define LOSS_SUSPECT 0.1f
#define LOSS_OVER_LIMIT 0.03f

#define CUT 0.66f
#define LOSSY_SAMPLES_MAX 2
#define IGNORE_NS (500 * TERN_MS)

/* The rate stays low at first, which leaves room for TCP, and has doubled after this long. */
#define DOUBLING_NS (400 * TERN_MS)

/* A limit that is this many times the rate in use has no more purpose. */
#define SLACK_MAX 8

static void start_sample(struct tern_policer *policer, uint64_t now_ns)
{
	policer->sample.start_ns = policer->sample.acked_at_ns = now_ns;
	policer->sample.acked_pkts = policer->sample.lost_pkts = 0;
}

void tern_policer_on_loss(struct tern_policer *policer, uint64_t now_ns)
{
	if (now_ns < policer->ignore_until_ns)
		return;
	if (!policer->sample.start_ns)
		start_sample(policer, now_ns);
	policer->sample.lost_pkts++;
}

/* delivered_gap_ns is the time that the sample took for each packet that arrived. */
static void judge_sample(struct tern_policer *policer, float loss, float delivered_gap_ns,
			 const struct tern_ack_signal *signal)
{
	/* Well below the rate that was last too much, a little loss must have another cause. */
	bool near_limit = policer->gap_ns < policer->cut_gap_ns * CUT;

	if (loss <= (policer->gap_ns > 0 ? LOSS_OVER_LIMIT : LOSS_SUSPECT)) {
		policer->lossy_samples = 0;
		if (policer->gap_ns * SLACK_MAX < delivered_gap_ns)
			policer->gap_ns = 0;
	} else if (policer->lossy_samples++ >= LOSSY_SAMPLES_MAX) {
		*policer = (struct tern_policer){
			.ignore_until_ns =
				tern_epoch_now(signal->peer_stamp, signal->now_ns, IGNORE_NS).end_ns
		};
	} else if (loss > LOSS_SUSPECT || near_limit) {
		policer->gap_ns = policer->cut_gap_ns = delivered_gap_ns / CUT;
		policer->cut_at_ns = signal->now_ns;
	}
}

void tern_policer_on_ack(struct tern_policer *policer, const struct tern_rtt *rtt,
			 const struct tern_ack_signal *signal)
{
	uint64_t least_ns = tern_max(SAMPLE_NS, SAMPLE_ROUND_TRIPS * (uint64_t)rtt->mean_ns);
	uint64_t taken_ns;
	uint32_t acked_pkts, pkts;

	/* A pause in the traffic says nothing about a rate. */
	if (signal->now_ns - policer->sample.acked_at_ns > PAUSE_SAMPLES * least_ns)
		start_sample(policer, signal->now_ns);
	if (signal->acked_pkts)
		policer->sample.acked_at_ns = signal->now_ns;
	taken_ns = signal->now_ns - policer->sample.start_ns;
	acked_pkts = policer->sample.acked_pkts += signal->acked_pkts;
	pkts = acked_pkts + policer->sample.lost_pkts;
	if (policer->gap_ns > 0) {
		float age = (float)(signal->now_ns - policer->cut_at_ns) / (float)DOUBLING_NS;

		policer->gap_ns = policer->cut_gap_ns / (1 + age * age * age);
	}
	if (!acked_pkts || pkts < SAMPLE_PKTS || taken_ns < least_ns)
		return;
	judge_sample(policer, (float)policer->sample.lost_pkts / (float)pkts,
		     (float)taken_ns / (float)acked_pkts, signal);
	start_sample(policer, policer->gap_ns > 0 ? signal->now_ns : 0);
}
