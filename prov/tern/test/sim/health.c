#include "sim/health.h"

#include "sim/adversary.h"
#include "sim/ledger.h"

/* Several of the longest waits: for a neighbour to resolve, and for a rate-limited probe. */
#define STARVED_NS (15 * TERN_SECOND)

/* With 30% lost each way, a packet takes several sendings, fragments and acks. */
#define DATAGRAMS_PER_FRESH 64
#define DATAGRAMS_PER_PEER_SECOND 16
/* Any of them may need a handshake, and its back-off. */
#define DATAGRAMS_PER_OPERATION 16
/* One from a new address earns both addresses their challenges. */
#define DATAGRAMS_PER_ATTACK 12

static bool transmitted(const void *process)
{
	return sim_ledger_transmitted(process);
}

static uint64_t ended_ops(const struct sim_process *process)
{
	uint64_t count = 0;

	for (size_t role = 0; role < TERN_COUNT_ROLES; role++)
		count += process->counters[role].value + process->counters[role].errors;
	return count;
}

void sim_health_check_starvation(void)
{
	for (struct sim_process *process = sim_processes; process; process = process->next) {
		while (process->life == SIM_RUNNING && !transmitted(process)) {
			uint64_t since_ns = sim_now_ns, ended = ended_ops(process);

			if (sim_run_until(transmitted, process, STARVED_NS) ||
			    process->host->fresh_at_ns > since_ns || ended_ops(process) != ended)
				continue;
			sim_ledger_print_pending(process);
			SIM_FAIL("%u starves", process->host->index);
		}
	}
}

void sim_health_check_work(void)
{
	uint64_t allowed = DATAGRAMS_PER_FRESH * sim_network.sent_fresh +
			   DATAGRAMS_PER_PEER_SECOND * sim_active_peer_ns / TERN_SECOND +
			   DATAGRAMS_PER_ATTACK * sim_adversary.attacks +
			   DATAGRAMS_PER_OPERATION * (uint64_t)sim_ledger_draw_id();

	SIM_CHECK(sim_network.sent <= allowed,
		  "%" PRIu64 " datagrams carried only %" PRIu64 " of new data", sim_network.sent,
		  sim_network.sent_fresh);
}
