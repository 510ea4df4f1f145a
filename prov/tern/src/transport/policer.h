/*
 * Notices a policer, which drops what exceeds a rate and builds no queue. On a short path even the
 * smallest window is far too fast for one. Heavy loss with no queue may also be a faulty cable, and
 * slowing down would not help with that. So the sender tries a lower rate, and keeps to it only if
 * the loss goes away.
 */
#pragma once
#include "transport/ack_signal.h"

/* All zeroes is the initial state. */
struct tern_policer {
	float gap_ns;	  /* between packets; 0 is no limit */
	float cut_gap_ns; /* just after the last cut */
	uint64_t cut_at_ns;
	uint64_t ignore_until_ns; /* slowing down did not help */
	uint32_t lossy_samples;	  /* in a row, under a limit */
	struct {
		uint64_t start_ns; /* 0 if none is being taken */
		uint64_t acked_at_ns;
		uint32_t acked_pkts, lost_pkts;
	} sample;
};

/* Only for a loss that no queue explains. */
void tern_policer_on_loss(struct tern_policer *policer, uint64_t now_ns);

static inline void tern_policer_on_spurious(struct tern_policer *policer, uint32_t pkts)
{
	policer->sample.lost_pkts = tern_excess(policer->sample.lost_pkts, pkts);
}

/* Needs calling only while a sample is being taken. */
void tern_policer_on_ack(struct tern_policer *policer, const struct tern_rtt *rtt,
			 const struct tern_ack_signal *signal);
