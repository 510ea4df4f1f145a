/* Round-trip estimator for one path. All zeroes means that nothing is known yet. */
#pragma once
#include "util/base.h"

/* How long an ack waits for a reply to ride on: on hosts with cores to spare, and at most. */
#define TERN_ACK_DELAY_NS (16 * TERN_US)
#define TERN_ACK_DELAY_MAX_NS TERN_MS

#define TERN_PROBE_MIN_NS (24 * TERN_US)
#define TERN_PROBE_FIRST_NS TERN_MS /* before any sample */
#define TERN_PROBE_MAX_NS (500 * TERN_MS)

/* A longer handshake more likely waited for the peer to start than for the path. */
#define TERN_HANDSHAKE_CREDIBLE_NS (50 * TERN_MS)

struct tern_rtt {
	uint32_t mean_ns, deviation_ns; /* of the time until an ack is read */
	uint32_t min_ns;		/* of the time spent on the network alone */
};

/*
 * Only the handshake can cross the path before the data of flows that start together fills its
 * queue. A flow that took that queue for the path would starve those that did not. Until the
 * first sample, the handshake also says how long to wait for an answer.
 */
static inline void tern_rtt_note_handshake(struct tern_rtt *rtt, uint64_t taken_ns)
{
	if (taken_ns < TERN_PROBE_FIRST_NS)
		rtt->min_ns = taken_ns;
	rtt->deviation_ns = tern_min(taken_ns, TERN_HANDSHAKE_CREDIBLE_NS);
}

/* Adds a round trip that spent path_ns on the network and host_ns waiting in the two hosts. */
static inline void tern_rtt_update(struct tern_rtt *rtt, uint64_t path_ns, uint64_t host_ns)
{
	/* One descheduled peer must not slow the repair of the next hundred losses. */
	uint64_t usual_host_ns = tern_min(host_ns, rtt->mean_ns + TERN_ACK_DELAY_NS);
	uint64_t sample = tern_min(path_ns + usual_host_ns + 1, UINT32_MAX);
	uint64_t error;

	/* Nor must a stall that neither host could measure. A lasting change still gets through. */
	if (rtt->mean_ns)
		sample = tern_min(sample, 4 * (uint64_t)rtt->mean_ns + TERN_ACK_DELAY_NS);
	error = tern_max(sample, rtt->mean_ns) - tern_min(sample, rtt->mean_ns);

	if (!rtt->mean_ns) {
		uint64_t least_ns = rtt->min_ns ? rtt->min_ns : sample;

		*rtt = (struct tern_rtt){ sample, sample / 4, tern_min(path_ns, least_ns) };
		return;
	}
	rtt->deviation_ns = (3 * (uint64_t)rtt->deviation_ns + error) / 4;
	rtt->mean_ns = (7 * (uint64_t)rtt->mean_ns + sample) / 8;
	rtt->min_ns = tern_min(rtt->min_ns, path_ns);
}

/* Where processes wait for cores, a reply is prompt if it takes no longer than they do. */
static inline uint64_t tern_rtt_ack_delay_ns(const struct tern_rtt *rtt)
{
	uint64_t host_ns = tern_excess(rtt->mean_ns, 8 * (uint64_t)rtt->min_ns);

	return tern_min(tern_max(host_ns, TERN_ACK_DELAY_NS), TERN_ACK_DELAY_MAX_NS);
}

/* The wait before a probe, when so many have gone unanswered. The first two are equally quick. */
static inline uint64_t tern_rtt_probe_ns(const struct tern_rtt *rtt, unsigned int unanswered)
{
	uint64_t wait_ns = tern_max(TERN_PROBE_FIRST_NS, 2 * (uint64_t)rtt->deviation_ns);

	if (rtt->mean_ns)
		wait_ns = rtt->mean_ns + tern_max(tern_max(rtt->mean_ns, TERN_ACK_DELAY_NS),
						  4 * (uint64_t)rtt->deviation_ns);
	wait_ns = tern_max(wait_ns, TERN_PROBE_MIN_NS) << tern_min(tern_excess(unanswered, 1), 20);
	return tern_min(wait_ns, TERN_PROBE_MAX_NS);
}
