#include "sim/mix.h"

#include "sim/adversary.h"
#include "sim/sim.h"

#define CROWD_MAX 1000
#define WRAP_NS (UINT64_C(64) << 32) /* of timestamps */

/* Most features are off in most seeds, so that each is also met alone and at full strength. */
static double sometimes(double how_often, double most)
{
	return sim_chance(how_often) ? most * (double)sim_scale(16, 1024) / 1024 : 0;
}

static uint32_t draw_host_count(void)
{
	if (sim_chance(0.002))
		return sim_between(100, CROWD_MAX);
	return sim_chance(0.05) ? sim_scale(6, 40) : sim_scale(2, 5);
}

static void draw_network(void)
{
	struct sim_network *network = &sim_network;

	network->loss = sim_chance(0.1) ? 0.3 : sometimes(0.7, 0.3);
	network->duplication = sometimes(0.4, 0.3);
	network->reordering = sometimes(0.5, 0.5);
	network->delay_ns = sim_scale(TERN_US, sim_chance(0.3) ? 200 * TERN_MS : 200 * TERN_US);
	network->reorder_ns = sim_scale(TERN_US, sim_chance(0.2) ? 200 * TERN_MS : TERN_MS);
	network->hash_seed = sim_random();
	network->reports_closed_ports = sim_chance(0.6);
}

static void draw_path(struct sim_host *host)
{
	static const uint32_t sizes[] = { TERN_DATAGRAM_MIN, 1232, 1472, 1472, 4096,
					  TERN_DATAGRAM_MAX };

	host->max_datagram = sizes[sim_below(TERN_COUNT_OF(sizes))];
	if (sim_chance(0.15))
		host->path_mtu = sim_between(TERN_DATAGRAM_MIN, host->max_datagram);
	if (sim_chance(0.4))
		host->rx_capacity_bytes = sim_scale(16 << 10, 208 << 10);
	if (sim_chance(0.25)) {
		host->bottleneck.bits_per_second = sim_scale(10000000, 10000000000);
		host->bottleneck.queue_bytes = sim_scale(16 << 10, 512 << 10);
		if (sim_chance(0.5))
			host->bottleneck.mark_bytes = host->bottleneck.queue_bytes / 4;
	}
	if (sim_chance(0.08)) {
		host->policer.bits_per_second = sim_scale(10000000, 1000000000);
		host->policer.burst_bytes = sim_scale(16 << 10, 256 << 10);
	}
}

static void draw_routes(struct sim_host *host, bool rails)
{
	uint8_t count = sim_between(2, SIM_ROUTES_MAX);

	*(rails ? &host->rail_count : &host->route_count) = count;
	for (uint8_t i = 0; i < count; i++) {
		struct sim_route *route = &host->routes[i];

		route->delay_ns =
			sim_chance(0.5) ? sim_scale(TERN_US, sim_network.delay_ns + TERN_MS) : 0;
		route->loss = sim_network.loss < 0.1 ? sometimes(0.2, 0.02) : 0;
		route->max_datagram =
			sim_chance(0.3) ? sim_between(TERN_DATAGRAM_MIN, TERN_DATAGRAM_MAX) : 0;
		route->speed_mbps = sim_scale(0, 100000);
		if (sim_chance(0.5)) {
			route->bottleneck.bits_per_second = sim_scale(10000000, 1000000000);
			route->bottleneck.queue_bytes = sim_scale(16 << 10, 512 << 10);
		}
	}
}

static void draw_link(struct sim_link_traits *link)
{
	link->tx_batch = sim_scale(1, SIM_BATCH_MAX);
	link->rx_batch = sim_scale(1, SIM_BATCH_MAX);
	link->stride_padding = sim_chance(0.3) ? sim_scale(1, 256) : 0;
	link->hides_sender = sim_chance(0.25);
	link->hides_wait = sim_chance(0.4);
	link->coalesces = sim_chance(0.5);
	link->has_ports = !link->hides_sender;
	link->spare_slow_rails = sim_chance(0.5);
	link->refusal = sometimes(0.2, 0.5);
	link->refusal_ns = sim_scale(TERN_US, 5 * TERN_MS);
	link->send_buffer_bytes = sim_chance(0.3) ? SIM_STOCK_BUFFER_BYTES : 0;
}

static void draw_cpu(struct sim_cpu *cpu)
{
	cpu->packet_ns = sim_chance(0.4) ? sim_scale(100, 50 * TERN_US) : 0;
	if (sim_chance(0.2)) {
		cpu->slice_ns = sim_scale(500 * TERN_US, 4 * TERN_MS);
		cpu->away_ns = sim_scale(TERN_MS, 50 * TERN_MS);
	}
}

/* What the hosts of one world share. */
static struct sim_process_config draw_common_config(void)
{
	struct sim_process_config config = sim_process_defaults();

	/* Heavy loss can keep a live peer silent for some seconds. */
	if (sim_network.loss < 0.03 && sim_chance(0.7))
		config.peer_timeout_ns = sim_between(10, 20) * TERN_SECOND;
	else if (sim_chance(0.1))
		config.peer_timeout_ns = 0;
	if (sim_chance(0.3))
		config.idle_timeout_ns = sim_scale(100 * TERN_US, 2 * TERN_SECOND);
	else if (sim_chance(0.2))
		config.idle_timeout_ns = 0;
	if (sim_chance(0.2))
		config.linger_ns = sim_scale(0, TERN_SECOND);
	config.key = sim_chance(0.3) ? "the job's key" : NULL;
	config.contexts = sim_chance(0.2) ? sim_between(2, 1 << SIM_CONTEXT_BITS) : 1;
	return config;
}

static void draw_config(struct sim_process_config *config)
{
	draw_link(&config->link);
	draw_cpu(&config->cpu);
	config->paths = sim_chance(0.3) ? sim_scale(1, TERN_SOURCE_PORTS) : config->paths;
	config->keepalive_to_all = sim_chance(0.05);
	/* NTP slews a clock by at most 500 parts in a million. */
	config->clock_drift_ppm = sim_chance(0.3) ? (int32_t)sim_below(1001) - 500 : 0;
	if (sim_chance(0.4))
		config->unexpected_limit_bytes = sim_scale(0, 256 << 10);
	config->has_inbox = sim_chance(0.2);
	config->min_multi_recv = sim_scale(0, 512);
	if (sim_chance(0.25))
		config->caps ^=
			FI_DIRECTED_RECV | (sim_chance(0.4) ? TERN_TAGGED_DIRECTED_RECV : 0);
	if (sim_chance(0.2))
		config->caps &= ~FI_SOURCE;
	else if (sim_chance(0.2))
		config->caps |= FI_SOURCE_ERR;
	config->latency_ns = sim_scale(100, sim_chance(0.2) ? 5 * TERN_MS : 20 * TERN_US);
}

/* Hosts that all have one key: either some do not encrypt, or there may be an adversary. */
static void draw_encryption(struct sim_mix *mix)
{
	bool mixed = sim_chance(0.35);

	for (uint32_t i = 0; i < sim_network.host_count; i++) {
		struct sim_process_config *config = &mix->configs[i];

		if (mixed && sim_chance(0.6))
			config->ciphers = 0;
		else if (sim_chance(0.1))
			config->ciphers = 1 << TERN_CIPHER_CHACHA20_POLY1305;
		config->must_encrypt = config->ciphers && sim_chance(0.15);
	}
	sim_adversary.share = mixed ? 0 : sometimes(0.6, 0.5);
}

static void draw_hosts(struct sim_mix *mix)
{
	struct sim_process_config common = draw_common_config();
	bool alike = sim_chance(0.4);
	bool routes = sim_chance(0.4);
	bool rails = sim_chance(0.5);

	mix->configs = sim_keep(sim_network.host_count * sizeof(*mix->configs));
	for (uint32_t i = 0; i < sim_network.host_count; i++) {
		draw_path(&sim_network.hosts[i]);
		if (routes && sim_chance(0.8))
			draw_routes(&sim_network.hosts[i], rails);
		if (alike)
			sim_network.hosts[i].max_datagram = sim_network.hosts[0].max_datagram;
		mix->configs[i] = common;
		draw_config(&mix->configs[i]);
	}
	if (sim_chance(0.04))
		mix->configs[1].key = common.key && sim_chance(0.5) ? NULL : "another key";
	else if (common.key)
		draw_encryption(mix);
}

static void draw_weights(struct sim_mix *mix)
{
	bool faulty = sim_chance(0.7);

	for (size_t i = 0; i < SIM_FIRST_FAULT; i++)
		mix->weights[i] = sim_chance(0.55) ? sim_scale(8, 128) : 0;
	for (size_t i = SIM_FIRST_FAULT; faulty && i < SIM_ACTIONS; i++)
		mix->weights[i] = sim_chance(0.4) ? sim_scale(1, 16) : 0;
	mix->weights[SIM_MESSAGE] += sim_scale(8, 256);
	mix->weights[SIM_SECOND_HALF] += mix->weights[SIM_MESSAGE] / 4;
	mix->weights[SIM_STARVE] *= 2;
	mix->weights[SIM_REJECT] /= 4;
	mix->weights[SIM_PEEK] /= 2;
	mix->weights[SIM_DEFER] /= 4;
	mix->weights[SIM_CLOSE_REGION] /= 4;
	mix->weights[SIM_CHANGE_DIRECTORY] /= 4;
	/* A member's index must name it for as long as the group lasts. */
	mix->weights[SIM_COLLECTIVE] =
		mix->weights[SIM_CHANGE_DIRECTORY] ? 0 : mix->weights[SIM_COLLECTIVE] / 2;
	if (mix->configs->contexts > 1)
		mix->weights[SIM_COLLECTIVE] = 0; /* scalable endpoints have none */
	mix->weights[SIM_REOPEN_TX] =
		mix->weights[SIM_COLLECTIVE] ? 0 : mix->weights[SIM_REOPEN_TX] / 8;
}

static void draw_operations(struct sim_mix *mix)
{
	mix->largest = sim_chance(0.3) ? sim_scale(64 << 10, 1 << 20) : sim_scale(256, 64 << 10);
	mix->tags = sim_scale(1, 32);
	mix->tagged = sim_chance(0.5) ? 0.8 : (double)sim_below(3) / 2;
	mix->wildcard = sometimes(0.6, 1);
	mix->directed = sometimes(0.6, 1);
	mix->misfit = sometimes(0.5, 0.5);
	mix->deferred = sometimes(0.8, 1);
	mix->inject = sometimes(0.6, 1);
	mix->data = sometimes(0.6, 1);
	mix->silent = sometimes(0.5, 1);
	mix->fence = sometimes(0.3, 0.5);
	mix->more = sometimes(0.3, 1);
	mix->violation = sometimes(0.5, 0.5);
}

static void draw_pace(struct sim_mix *mix)
{
	mix->steps = sim_chance(0.01) ? sim_scale(400, 4000) : sim_scale(32, 900);
	mix->steps += 3 * sim_network.host_count;
	mix->gap_ns = sim_scale(TERN_US, 8 * sim_network.delay_ns + 200 * TERN_US);
	mix->burst = sometimes(0.7, 0.95);
	mix->hub = sometimes(0.4, 1);
	mix->repeat = (double)sim_below(10) / 10;
	mix->outage_ns = sim_chance(0.25) ? 100 * TERN_SECOND : sim_scale(TERN_MS, 4 * TERN_SECOND);
	mix->starvation = sometimes(1, 0.5);
}

void sim_mix_open(struct sim_mix *mix, uint64_t seed)
{
	*mix = (struct sim_mix){ 0 };
	sim_world_open(seed);
	sim_open(~seed, draw_host_count());
	draw_network();
	draw_hosts(mix);
	draw_weights(mix);
	draw_operations(mix);
	draw_pace(mix);
	SIM_TRACE("%u hosts, %u steps, loss %.3f, duplication %.3f, reordering %.3f, delay %" PRIu64
		  " ns, peer timeout %" PRIu64 " ns, idle timeout %" PRIu64 " ns",
		  sim_network.host_count, mix->steps, sim_network.loss, sim_network.duplication,
		  sim_network.reordering, sim_network.delay_ns, mix->configs->peer_timeout_ns,
		  mix->configs->idle_timeout_ns);
	for (uint32_t i = 0; i < sim_network.host_count; i++)
		if (!sim_chance(0.03))
			sim_mix_start(mix, &sim_network.hosts[i]);
}

enum sim_action sim_mix_draw_action(const struct sim_mix *mix)
{
	uint64_t total = 0;
	size_t action = 0;

	for (size_t i = 0; i < SIM_ACTIONS; i++)
		total += mix->weights[i];
	for (uint64_t lot = sim_below(total); lot >= mix->weights[action]; action++)
		lot -= mix->weights[action];
	return action;
}

void sim_mix_start(const struct sim_mix *mix, struct sim_host *host)
{
	struct sim_process_config config = mix->configs[host->index];

	if (host->link)
		return;
	config.clock_ns = WRAP_NS * sim_scale(1, 1 << 20);
	config.clock_ns -=
		sim_scale(0, sim_chance(0.8) ? mix->steps * mix->gap_ns % WRAP_NS : WRAP_NS - 1);
	sim_process_start(host, &config);
}
