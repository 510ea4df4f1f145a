#include "sim/scenario.h"

#include "sim/faults.h"
#include "sim/health.h"
#include "sim/sim.h"
#include "sim/workload.h"

#define GREETINGS 4

static struct sim_host *draw_host(void)
{
	return &sim_network.hosts[sim_below(sim_network.host_count)];
}

static void draw_pair(const struct sim_mix *mix, struct sim_host **host, struct sim_host **peer)
{
	if (*host && sim_chance(mix->repeat)) {
		struct sim_host *last = *host;

		if (sim_chance(0.3)) {
			*host = *peer;
			*peer = last;
		}
		return;
	}
	*host = draw_host();
	*peer = sim_chance(mix->hub) ? sim_network.hosts : draw_host();
	if (*peer == *host)
		*peer = draw_host();
}

static void take_steps(const struct sim_mix *mix)
{
	struct sim_host *host = NULL, *peer = NULL;

	for (uint32_t step = 0; step < mix->steps; step++) {
		enum sim_action action = sim_mix_draw_action(mix);

		draw_pair(mix, &host, &peer);
		if (sim_chance(0.3))
			sim_mix_start(mix, sim_chance(0.5) ? host : peer);

		struct sim_process *process = sim_process_on(host);

		/* Or else one long pause would skip most of the steps. */
		if (process && sim_chance(0.2))
			sim_run_for(tern_excess(process->paused_until_ns, sim_now_ns));
		if (sim_process_awake(process) && action < SIM_FIRST_FAULT)
			sim_workload_act(mix, action, process, peer);
		else if (sim_process_awake(process))
			sim_faults_act(mix, action, process);
		if (!sim_chance(mix->burst))
			sim_run_for(sim_scale(0, mix->gap_ns));
	}
}

static void start_all(const struct sim_mix *mix)
{
	for (uint32_t i = 0; i < sim_network.host_count; i++)
		sim_mix_start(mix, &sim_network.hosts[i]);
}

static bool greet(struct sim_process *process, struct sim_host *peer)
{
	struct sim_message *message = sim_send(process, (struct sim_post){ .peer = peer });

	SIM_CHECK(sim_run_until(sim_op_ended, message, 100 * TERN_SECOND), "greeting #%u hangs",
		  message->op.id);
	return message->op.outcome == SIM_SUCCEEDED;
}

/* Whatever happened, hosts can talk again. The first try may find that the peer gave up on us. */
static void check_recovery(void)
{
	for (int i = 0; i < GREETINGS; i++) {
		struct sim_process *process = sim_process_on(draw_host());
		struct sim_host *peer = draw_host();

		if (sim_history_keys_differ(process, peer) ||
		    sim_directory_draw(&process->directory, peer) == FI_ADDR_NOTAVAIL)
			continue;
		for (int tries = 0; !greet(process, peer); tries++)
			SIM_CHECK(!tries, "%u and %u do not recover", process->host->index,
				  peer->index);
	}
}

/*
 * A peer stays known while a message of its waits, and with it the first context of its endpoint.
 * So does the last peer that was named.
 */
static bool has_no_peers(const void *process)
{
	struct tern_transport_stats stats = sim_process_transport_stats(process);
	uint64_t each = ((const struct sim_process *)process)->config.contexts > 1 ? 2 : 1;
	struct tern_peer_stats peer;

	if (stats.active_peers ||
	    stats.peers > each * sim_process_stats(process).unexpected_msgs + 1)
		return false;
	for (uint32_t cursor = 0; tern_transport_peer_stats(
		     ((const struct sim_process *)process)->transport, &cursor, &peer);)
		if (peer.connected)
			return false;
	return true;
}

static void check_retirement(void)
{
	for (uint32_t i = 0; i < sim_network.host_count; i++) {
		const struct sim_process *process = sim_process_on(&sim_network.hosts[i]);
		uint64_t idle_ns = process->config.idle_timeout_ns;

		/* Where peers never time out, an unanswered offer is kept for an hour. */
		SIM_CHECK(!idle_ns || sim_run_until(has_no_peers, process,
						    3 * idle_ns + 4000 * TERN_SECOND),
			  "%u keeps idle peers", i);
	}
}

void sim_scenario_run(uint64_t seed, struct sim_totals *totals)
{
	struct sim_mix mix;

	sim_mix_open(&mix, seed);
	sim_workload_open();
	take_steps(&mix);

	/* Often the work must also finish under loss, and with peers that stay away. */
	sim_memory.failure_share = 0;
	if (mix.configs->peer_timeout_ns && sim_chance(0.5))
		sim_drain();
	sim_heal();
	sim_wait_for_closes();
	start_all(&mix);
	sim_offer_receives();
	sim_health_check_starvation();
	sim_drain();
	sim_run_for(2 * (sim_network.delay_ns + sim_network.reorder_ns));
	check_recovery();
	sim_drain();
	sim_health_check_work();
	if (sim_chance(0.3))
		check_retirement();

	totals->succeeded += sim_ledger_count(SIM_SUCCEEDED);
	totals->failed += sim_ledger_count(SIM_FAILED);
	totals->datagrams += sim_network.sent;
	sim_close();
}
