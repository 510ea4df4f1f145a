#include "sim/faults.h"

#include "sim/sim.h"
#include "transport/wire.h"

static void partition(const struct sim_mix *mix, struct sim_host *host)
{
	uint64_t ways = sim_between(1, 4);

	sim_partition(host, sim_scale(mix->outage_ns / 256, mix->outage_ns), ways != 1, ways != 2);
}

static void shrink_path(struct sim_host *host)
{
	host->path_mtu = sim_chance(0.3) ? TERN_DATAGRAM_MIN
					 : sim_between(TERN_DATAGRAM_MIN, TERN_DATAGRAM_MAX);
	host->drops_marked = sim_chance(0.1);
	host->drops_batched = sim_chance(0.1);
	SIM_TRACE("the path of %u now carries %u bytes", host->index, host->path_mtu);
}

/* A peer with one rail or port may have no other way, so this is an outage like any other. */
static void cut_route(const struct sim_mix *mix, struct sim_host *host)
{
	uint64_t route = sim_below(tern_max(host->rail_count, host->route_count));
	uint64_t duration_ns = sim_scale(mix->outage_ns / 256, mix->outage_ns);

	SIM_TRACE("route %" PRIu64 " to %u is cut for %" PRIu64 " ns", route, host->index,
		  duration_ns);
	host->routes[route].dead_until_ns = sim_now_ns + duration_ns;
	sim_history_outage(host, duration_ns);
}

static struct sim_datagram *draw_noise(struct sim_host *host)
{
	struct sim_host *from = &sim_network.hosts[sim_below(sim_network.host_count)];

	return sim_datagram_noise(from, host, sim_scale(0, 10000));
}

/*
 * Nothing here alters a packet's bytes, which tern leaves to the link's checksum, or shows a
 * request to a third host, which could then answer in the peer's place.
 */
static void forge(struct sim_host *host)
{
	for (uint64_t left = sim_scale(1, 16); left; left--) {
		struct sim_datagram *datagram = sim_network_recall();

		if (!datagram)
			datagram = draw_noise(host);
		else if (sim_chance(0.2))
			datagram->len = sim_below(datagram->len);
		else if (sim_chance(0.2) && datagram->data[1] != TERN_PKT_REQUEST)
			datagram->to = host;
		sim_network_forge(datagram);
	}
	sim_network_forge(draw_noise(host));
}

/* For about as long as it takes a connection to be retired, or an outage to end. */
static void stay_idle(const struct sim_mix *mix)
{
	uint64_t idle_ns = mix->configs->idle_timeout_ns;

	if (idle_ns && sim_chance(idle_ns < 10 * TERN_SECOND ? 0.8 : 0.05))
		sim_run_for(idle_ns + sim_scale(0, idle_ns));
	else
		sim_run_for(sim_below(mix->outage_ns));
}

void sim_faults_act(const struct sim_mix *mix, enum sim_action action, struct sim_process *process)
{
	switch (action) {
	case SIM_PARTITION:
		partition(mix, process->host);
		break;
	case SIM_SWITCH_OFF:
		sim_switch_off(process->host, sim_scale(mix->outage_ns / 256, mix->outage_ns));
		break;
	case SIM_REJECT:
		sim_reject(process->host, sim_scale(TERN_MS, 2 * TERN_SECOND));
		break;
	case SIM_RIVAL:
		if (process->host->bottleneck.bits_per_second ||
		    process->host->policer.bits_per_second)
			sim_rival_start(process->host, sim_scale(100, 5000));
		break;
	case SIM_PAUSE:
		sim_process_pause(process, sim_scale(mix->outage_ns / 256, mix->outage_ns));
		break;
	case SIM_CRASH:
		sim_process_crash(process);
		break;
	case SIM_CLOSE:
		sim_process_close(process);
		break;
	case SIM_SHRINK_PATH:
		shrink_path(process->host);
		break;
	case SIM_CUT_ROUTE:
		cut_route(mix, process->host);
		break;
	case SIM_FORGE:
		forge(process->host);
		break;
	case SIM_STARVE:
		sim_memory.failure_share = sim_memory.failure_share > 0 ? 0 : mix->starvation;
		break;
	default:
		stay_idle(mix);
	}
}
