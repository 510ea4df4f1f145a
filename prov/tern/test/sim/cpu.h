/* The core that a process runs on: work takes time, and other processes take turns with it. */
#pragma once
#include "sim/world.h"

/* All zeroes is a core of its own, on which nothing takes time. */
struct sim_cpu {
	uint64_t packet_ns;	    /* to send or read one datagram */
	uint64_t slice_ns, away_ns; /* it runs for one, then is descheduled for the other */
	uint64_t phase_ns;
	uint64_t busy_until_ns;
};

/* Where the process has got to: past sim_now_ns while it works through a call. */
static inline uint64_t sim_cpu_now_ns(const struct sim_cpu *cpu)
{
	return tern_max(sim_now_ns, cpu->busy_until_ns);
}

/* The first moment from at_ns on when the process can run. */
static inline uint64_t sim_cpu_runnable_ns(const struct sim_cpu *cpu, uint64_t at_ns)
{
	uint64_t period_ns = cpu->slice_ns + cpu->away_ns, into_ns;

	at_ns = tern_max(at_ns, cpu->busy_until_ns);
	if (!cpu->away_ns)
		return at_ns;
	into_ns = (at_ns + cpu->phase_ns) % period_ns;
	return into_ns < cpu->slice_ns ? at_ns : at_ns + period_ns - into_ns;
}

/* Returns when the work on one more datagram is done. The slice may end in the middle of it. */
static inline uint64_t sim_cpu_handle_packet(struct sim_cpu *cpu)
{
	if (cpu->packet_ns)
		cpu->busy_until_ns = sim_cpu_runnable_ns(cpu, sim_cpu_now_ns(cpu) + cpu->packet_ns);
	return sim_cpu_now_ns(cpu);
}
