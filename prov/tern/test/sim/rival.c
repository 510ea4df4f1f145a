#include "sim/rival.h"

#include <math.h>

#include "sim/memory.h"

#define CUBIC_C 0.4
#define CUBIC_BETA 0.7
#define RENO_GAIN (3 * (1 - CUBIC_BETA) / (1 + CUBIC_BETA))
#define TIMEOUT_NS (200 * TERN_MS)

/* The moment when the sender learns a packet's fate. */
struct segment {
	struct sim_event news;
	struct sim_rival *rival;
	uint64_t sent_ns;
	bool lost;
};

static struct sim_rival *rivals;

static void on_news(struct sim_event *event);

static void fill_window(struct sim_rival *rival)
{
	struct sim_host *to = rival->to;

	for (; rival->unsent_pkts && rival->in_flight_pkts + 1 <= rival->window;
	     rival->unsent_pkts--) {
		struct segment *segment = sim_alloc(sizeof(*segment));
		uint64_t round_trip_ns = 2 * sim_network.delay_ns, left_ns = TERN_NEVER;
		bool marked;

		if (sim_policer_admits(&to->policer, SIM_RIVAL_PACKET_BYTES))
			left_ns = sim_bottleneck_pass(&to->bottleneck, SIM_RIVAL_PACKET_BYTES,
						      &marked);
		*segment = (struct segment){ .news.fire = on_news,
					     .rival = rival,
					     .sent_ns = sim_now_ns,
					     .lost = left_ns == TERN_NEVER };
		/* A later packet reveals a loss. With none to come, the timeout does. */
		if (segment->lost)
			left_ns = tern_max(to->bottleneck.busy_until_ns, sim_now_ns) +
				  (rival->window < 2 ? TIMEOUT_NS : 0);
		rival->in_flight_pkts++;
		/* Without jitter, a flow locks onto the moments when the queue has room. */
		sim_schedule(&segment->news,
			     left_ns + round_trip_ns + sim_below(round_trip_ns + 1));
	}
}

static void grow(struct sim_rival *rival)
{
	double seconds = (double)(sim_now_ns - rival->cut_at_ns) / 1e9;
	double from_peak = seconds - cbrt(rival->peak_window * (1 - CUBIC_BETA) / CUBIC_C);
	double cubic = rival->peak_window + CUBIC_C * from_peak * from_peak * from_peak;

	rival->reno_window += RENO_GAIN / rival->window;
	if (rival->cut_at_ns)
		rival->window = fmin(rival->window + 1, fmax(cubic, rival->reno_window));
	else
		rival->window++;
}

static void on_news(struct sim_event *event)
{
	struct segment *segment = tern_container_of(event, struct segment, news);
	struct sim_rival *rival = segment->rival;

	rival->in_flight_pkts--;
	if (!segment->lost) {
		rival->delivered_bytes += SIM_RIVAL_PACKET_BYTES;
		grow(rival);
	} else if (segment->sent_ns >= rival->cut_at_ns) {
		/* Fast convergence: a flow that is losing ground makes room. */
		rival->peak_window = rival->window < rival->peak_window
					     ? rival->window * (1 + CUBIC_BETA) / 2
					     : rival->window;
		rival->window = rival->reno_window = fmax(1, rival->window * CUBIC_BETA);
		rival->cut_at_ns = sim_now_ns;
	}
	sim_free(segment);
	fill_window(rival);
}

struct sim_rival *sim_rival_start(struct sim_host *to, uint64_t pkts)
{
	struct sim_rival *rival = sim_keep(sizeof(*rival));

	*rival = (struct sim_rival){ .to = to, .unsent_pkts = pkts, .window = 10, .next = rivals };
	rivals = rival;
	fill_window(rival);
	return rival;
}

void sim_rivals_close(void)
{
	for (struct sim_rival *rival = rivals; rival; rival = rival->next)
		rival->unsent_pkts = 0;
	for (; rivals; rivals = rivals->next)
		while (rivals->in_flight_pkts)
			sim_step(TERN_NEVER);
}
