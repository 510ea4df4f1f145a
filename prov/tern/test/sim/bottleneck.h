/* What limits the rate towards a host: a drop-tail queue, a policer, or both. */
#pragma once
#include "sim/world.h"

/* A queue in front of a host. With no rate there is none. */
struct sim_bottleneck {
	uint64_t bits_per_second;
	uint32_t queue_bytes;
	uint32_t mark_bytes; /* a longer queue marks ECN; 0 is never */
	uint64_t busy_until_ns;
};

/* A token bucket, which drops what exceeds it and delays nothing. With no rate there is none. */
struct sim_policer {
	uint64_t bits_per_second;
	uint32_t burst_bytes;
	uint64_t full_at_ns;
};

/* When a datagram that comes now has left the queue, or TERN_NEVER if it is dropped. */
uint64_t sim_bottleneck_pass(struct sim_bottleneck *bottleneck, uint32_t len, bool *marked);

bool sim_policer_admits(struct sim_policer *policer, uint32_t len);
