/* What one ack tells congestion control. Stamps are the sender's own, and order its packets. */
#pragma once
#include "transport/rtt.h"

struct tern_ack_signal {
	uint64_t now_ns;
	uint64_t echo_stamp; /* the latest packet that the peer has seen */
	uint64_t last_stamp; /* the latest that we have sent */
	uint64_t queue_ns;   /* its queueing delay on the way there; TERN_NEVER if not measured */
	uint64_t return_queue_ns; /* the ack's, if that is measured */
	uint64_t host_ns;	  /* how long it and the ack waited in the two hosts */
	uint32_t acked_pkts, marked_pkts;
	float others_window; /* of the connection's other busy paths together */
	uint32_t peer_stamp; /* the peer's clock */
};
