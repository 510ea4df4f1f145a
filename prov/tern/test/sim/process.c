#include "sim/process.h"

#include <string.h>

#include "ops/credit.h"
#include "sim/collective.h"
#include "sim/deferred.h"
#include "sim/history.h"
#include "sim/ledger.h"
#include "sim/memory.h"
#include "sim/region.h"

#define CALL_NS 200 /* the least that a round of progress takes */

/* An engine that asks this often in a row to run at once, and does nothing, would burn a core. */
#define IDLE_WAKES_LIMIT 2000

struct sim_process *sim_processes;
uint64_t sim_active_peer_ns;

struct sim_process_config sim_process_defaults(void)
{
	return (struct sim_process_config){
		.link = { .tx_batch = SIM_BATCH_MAX,
			  .rx_batch = 16,
			  .coalesces = true,
			  .has_ports = true },
		.keepalive_ns = 10 * TERN_SECOND,
		.paths = 8,
		.ciphers = SIM_ALL_CIPHERS,
		.peer_timeout_ns = 60 * TERN_SECOND,
		.idle_timeout_ns = 600 * TERN_SECOND,
		.linger_ns = 5 * TERN_SECOND,
		.unexpected_limit_bytes = TERN_UNEXPECTED_DEFAULT,
		.min_multi_recv = 64,
		.caps = FI_DIRECTED_RECV | FI_SOURCE | FI_RMA | FI_ATOMIC | FI_REMOTE_READ |
			FI_REMOTE_WRITE,
		/* Timestamps, of 32 bits in 64 ns ticks, wrap a millisecond later. */
		.clock_ns = (UINT64_C(64) << 32) - TERN_MS,
		.latency_ns = TERN_US,
	};
}

static uint64_t read_clock(void *context)
{
	const struct sim_process *process = context;
	uint64_t now_ns = sim_cpu_now_ns(&process->link.cpu);

	return now_ns + process->clock_offset_ns +
	       (int64_t)now_ns * process->config.clock_drift_ppm / 1000000;
}

static uint64_t draw(void *context)
{
	return sim_random();
}

static bool is_listed(void *context, const struct tern_addr *addr)
{
	const struct tern_directory *directory = &((struct sim_process *)context)->directory.base;

	return directory->reverse(directory, addr) != FI_ADDR_NOTAVAIL;
}

static void on_death(void *context, const struct tern_cause *cause)
{
	struct sim_process *process = context;

	SIM_CHECK(sim_host_named(&cause->peer), "a death names no peer");
	SIM_TRACE("%u gives up on %u, cause %u", process->host->index,
		  sim_host_named(&cause->peer)->index, cause->kind);
	process->deaths++;
}

static void check_entry(struct sim_process *process, const struct tern_completion *entry)
{
	if (!sim_collectives_take(entry) && !sim_deferred_take(process, entry))
		sim_ledger_complete(process, entry);
}

static uint64_t wake_time_ns(const struct sim_process *process, uint64_t wait_ns)
{
	uint64_t late_ns = CALL_NS + sim_below(process->config.latency_ns);
	const struct sim_cpu *cpu = &process->link.cpu;

	return sim_cpu_runnable_ns(
		cpu, tern_max(sim_cpu_now_ns(cpu) + wait_ns + late_ns, process->paused_until_ns));
}

static void on_arrival(struct sim_link *link)
{
	struct sim_process *process = tern_container_of(link, struct sim_process, link);
	uint64_t at_ns = wake_time_ns(process, 0);

	process->idle_wakes = 0;
	if (!process->wake.queued || at_ns < process->wake.node.due_ns)
		sim_schedule(&process->wake, at_ns);
}

static void set_alarm(struct sim_process *process)
{
	bool readable = !tern_list_empty(&process->link.queue);
	uint64_t due_ns = readable ? 0 : tern_engine_due_ns(process->engine);

	if (tern_tasks_stalled(&process->domain.tasks))
		due_ns = tern_min(due_ns, read_clock(process) + TERN_MS);
	if (due_ns == TERN_NEVER) {
		sim_unschedule(&process->wake);
		return;
	}

	uint64_t wait_ns = tern_excess(due_ns, read_clock(process));

	if (wait_ns)
		process->idle_wakes = 0;
	sim_schedule(&process->wake, wake_time_ns(process, wait_ns));
}

/* Each connection brings its own minimum of credit. */
static void check_memory(const struct sim_process *process)
{
	struct tern_engine_stats stats = sim_process_stats(process);

	SIM_CHECK(stats.unexpected_peak_bytes <=
			  process->config.unexpected_limit_bytes +
				  sim_process_transport_stats(process).connects *
					  TERN_MIN_CREDIT_BYTES,
		  "%u held %" PRIu64 " unexpected bytes", process->host->index,
		  stats.unexpected_peak_bytes);
}

static void end(struct sim_process *process, enum sim_life life)
{
	SIM_TRACE("%u %s", process->host->index, life == SIM_CLOSED ? "has closed" : "crashes");
	if (process->inbox)
		tern_engine_close_rx(process->inbox);
	if (process->engine) {
		check_memory(process);
		tern_engine_free(process->engine);
	}
	if (process->inbox)
		tern_engine_free(process->inbox);
	if (process->transport)
		tern_transport_close(process->transport);
	process->engine = process->inbox = NULL;
	process->transport = NULL;
	process->life = life;
	process->link.base.ops->close(&process->link.base);
	sim_unschedule(&process->wake);
	sim_ledger_abandon(process);
	sim_regions_close(process);
	SIM_CHECK(!process->queue.count, "a completion after the close");
	SIM_CHECK(!process->domain.tx_ops.in_use && !process->domain.receives.in_use &&
			  !process->domain.events.in_use,
		  "pools are not whole: %u transmits, %u receives and %u events are missing",
		  process->domain.tx_ops.in_use, process->domain.receives.in_use,
		  process->domain.events.in_use);
	tern_domain_state_fini(&process->domain);
	tern_regions_fini(&process->region_table);
}

static void go_on_closing(struct sim_process *process)
{
	const struct sim_cpu *cpu = &process->link.cpu;
	uint64_t taken_ns = sim_now_ns - process->closing_since_ns;
	uint64_t linger_ns = process->config.linger_ns;
	/* Its clock may drift, and it may be descheduled or have a queue to read. */
	uint64_t limit_ns = (linger_ns + TERN_SECOND) / 1000 * 1001 +
			    8 * (process->config.latency_ns + CALL_NS + cpu->away_ns) +
			    4000 * cpu->packet_ns;

	process->lingered_out =
		sim_cpu_now_ns(cpu) - process->closing_since_ns >= linger_ns - linger_ns / 1000;
	if (tern_engine_closed(process->engine)) {
		end(process, SIM_CLOSED);
		return;
	}
	SIM_CHECK(taken_ns <= limit_ns, "%u is still closing after the linger time and a second",
		  process->host->index);
	set_alarm(process);
	SIM_CHECK(process->wake.queued, "%u sleeps for ever while closing", process->host->index);
}

void sim_process_poll(struct sim_process *process)
{
	if (process->life == SIM_CLOSING) {
		go_on_closing(process);
		return;
	}
	while (tern_tasks_ready(&process->domain.tasks)) {
		tern_tasks_run(&process->domain.tasks);
		tern_engine_flush(process->engine);
	}
	while (process->queue.head) {
		process->on_entry(process, process->queue.head);
		tern_completion_queue_pop(&process->queue);
		process->idle_wakes = 0;
	}
	set_alarm(process);
}

static void wake(struct sim_event *event)
{
	struct sim_process *process = tern_container_of(event, struct sim_process, wake);
	uint64_t sent = sim_network.sent;
	bool arrived;

	sim_active_peer_ns += sim_process_transport_stats(process).active_peers *
			      (sim_now_ns - process->woke_at_ns);
	process->woke_at_ns = sim_now_ns;
	arrived = tern_engine_progress(process->engine);
	tern_tasks_retry(&process->domain.tasks);
	if (arrived || sent != sim_network.sent || process->link.base.backlogged)
		process->idle_wakes = 0;
	SIM_CHECK(++process->idle_wakes < IDLE_WAKES_LIMIT, "%u spins", process->host->index);
	sim_process_poll(process);
}

static int open_engine(struct sim_process *process)
{
	const struct sim_process_config *own = &process->config;
	struct tern_transport_config transport_config = {
		.link = &process->link.base,
		.now_ns = read_clock,
		.random = draw,
		.is_listed = is_listed,
		.context = process,
		.keepalive_ns = own->keepalive_ns,
		.keepalive_to_all = own->keepalive_to_all,
		.paths = own->paths,
		.context_index = sim_directory_context(&process->directory, process->host),
		.peer_timeout_ns = own->peer_timeout_ns,
		.idle_timeout_ns = own->idle_timeout_ns,
		.linger_ns = own->linger_ns,
		.key = own->key,
		.key_len = own->key ? strlen(own->key) : 0,
		.must_encrypt = own->must_encrypt,
	};
	struct tern_engine_config config = {
		.seed = sim_random(),
		.domain = &process->domain,
		.directory = &process->directory.base,
		.caps = own->caps,
		.tx_queue = &process->queue,
		.rx_queue = &process->queue,
		.unexpected_limit_bytes = own->unexpected_limit_bytes,
		.min_multi_recv = own->min_multi_recv,
		.on_death = on_death,
		.context = process,
	};

	for (size_t role = 0; role < TERN_COUNT_ROLES; role++)
		config.counters[role] = &process->counters[role];
	if (own->has_inbox) {
		tern_address_book_init(&process->book, config.seed);
		config.channels = &process->book.channels;
		if (tern_engine_open(&config, &process->inbox))
			return -FI_ENOMEM;
		config.inbox = process->inbox;
	}
	for (int id = TERN_CIPHER_NONE + 1; id < TERN_CIPHER_COUNT; id++)
		transport_config.ciphers[id] =
			own->key && own->ciphers >> id & 1 ? sim_cipher(id) : NULL;
	process->transport = tern_transport_open(&transport_config);
	if (!process->transport)
		return -FI_ENOMEM;
	config.channels = tern_transport_channels(process->transport);
	return tern_engine_open(&config, &process->engine);
}

struct sim_process *sim_process_start(struct sim_host *host,
				      const struct sim_process_config *config)
{
	struct sim_process *process = sim_keep(sizeof(*process));

	SIM_CHECK(!host->link, "host %u is in use", host->index);
	process->host = host;
	process->fenced_off_from = UINT32_MAX;
	process->config = *config;
	process->on_entry = check_entry;
	process->wake.fire = wake;
	process->woke_at_ns = sim_now_ns;
	process->clock_offset_ns = config->clock_ns - sim_now_ns;
	tern_list_init(&process->pending);
	tern_list_init(&process->regions);
	tern_list_init(&process->completed_early);
	tern_regions_init(&process->region_table);
	tern_domain_state_init(&process->domain, &process->region_table);
	sim_directory_init(&process->directory, config->knows_nobody, config->contexts);
	sim_link_open(&process->link, host, &config->link, on_arrival);
	process->link.cpu = config->cpu;
	if (config->cpu.away_ns)
		process->link.cpu.phase_ns = sim_below(config->cpu.slice_ns + config->cpu.away_ns);
	if (open_engine(process)) {
		SIM_CHECK(sim_memory.failures, "an engine does not open");
		end(process, SIM_CRASHED);
		return NULL;
	}
	SIM_TRACE("%u starts", host->index);
	process->next = sim_processes;
	sim_processes = process;
	sim_history_started(process);
	set_alarm(process);
	return process;
}

struct sim_process *sim_process_on(const struct sim_host *host)
{
	return host->link ? tern_container_of(host->link, struct sim_process, link) : NULL;
}

bool sim_process_awake(const struct sim_process *process)
{
	return process && process->life == SIM_RUNNING && sim_now_ns >= process->paused_until_ns;
}

void sim_process_pause(struct sim_process *process, uint64_t duration_ns)
{
	SIM_TRACE("%u stops for %" PRIu64 " ns", process->host->index, duration_ns);
	process->paused_until_ns = sim_now_ns + duration_ns;
	sim_history_outage(process->host, duration_ns);
	set_alarm(process);
}

void sim_process_reopen_tx(struct sim_process *process)
{
	SIM_TRACE("%u reopens its transmit context", process->host->index);
	sim_process_poll(process);
	sim_ledger_abandon_transmits(process);
	sim_deferred_abandon(process);
	tern_engine_close_tx(process->engine);
	SIM_CHECK(!process->queue.count, "closing a context gives a completion");
	tern_engine_open_tx(process->engine, &process->queue);
	for (size_t role = 0; role < TERN_COUNT_ROLES; role++)
		tern_engine_set_counter(process->engine, role, &process->counters[role]);
	sim_process_poll(process);
}

void sim_process_close(struct sim_process *process)
{
	SIM_TRACE("%u closes", process->host->index);
	sim_history_ending(process->host, SIM_CLOSED);
	if (process->inbox)
		tern_engine_close_rx(process->inbox);
	tern_engine_shutdown(process->engine);
	process->life = SIM_CLOSING;
	process->closing_since_ns = sim_now_ns;
	sim_ledger_abandon(process);
	sim_regions_close(process);
	sim_process_poll(process);
}

void sim_process_crash(struct sim_process *process)
{
	sim_history_ending(process->host, SIM_CRASHED);
	end(process, SIM_CRASHED);
}

struct tern_engine_stats sim_process_stats(const struct sim_process *process)
{
	struct tern_engine_stats stats;

	tern_engine_stats(process->engine, &stats);
	return stats;
}

struct tern_transport_stats sim_process_transport_stats(const struct sim_process *process)
{
	struct tern_transport_stats stats;

	tern_transport_stats(process->transport, &stats);
	return stats;
}
