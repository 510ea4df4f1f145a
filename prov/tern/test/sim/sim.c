#include "sim/sim.h"

#include <sodium.h>

#include "sim/adversary.h"
#include "sim/collective.h"
#include "sim/deferred.h"

/* Several peer timeouts, and the longest pause. */
#define PATIENCE_NS (400 * TERN_SECOND)

/* The first process from this one on that is running, or NULL. */
static struct sim_process *running(struct sim_process *process)
{
	while (process && process->life != SIM_RUNNING)
		process = process->next;
	return process;
}

void sim_open(uint64_t seed, uint32_t host_count)
{
	SIM_CHECK(sodium_init() >= 0, "libsodium does not start");
	sim_world_open(seed);
	sim_network_open(host_count);
	sim_processes = NULL;
	sim_active_peer_ns = 0;
	sim_adversary_open();
	sim_ciphers_open();
	sim_history_open();
	sim_ledger_open();
	sim_messages_open();
	sim_rma_open();
	sim_deferred_open();
	sim_collectives_open();
}

void sim_heal(void)
{
	SIM_TRACE("the world heals");
	sim_network.loss = 0;
	sim_network.tap = NULL;
	sim_adversary.share = 0;
	sim_memory.failure_share = 0;
	for (uint32_t i = 0; i < sim_network.host_count; i++) {
		struct sim_host *host = &sim_network.hosts[i];

		host->deaf_until_ns = host->mute_until_ns = 0;
		host->off_until_ns = host->rejects_until_ns = 0;
		for (size_t j = 0; j < SIM_ROUTES_MAX; j++) {
			host->routes[j].loss = 0;
			host->routes[j].dead_until_ns = 0;
		}
	}
	for (struct sim_process *each = running(sim_processes); each; each = running(each->next))
		each->link.traits.refusal = 0;
}

static void require(bool (*done)(const void *), const void *arg, const struct sim_process *process,
		    const char *what)
{
	if (sim_run_until(done, arg, PATIENCE_NS))
		return;
	sim_ledger_print_pending(process);
	SIM_FAIL("%u hangs: %s", process->host->index, what);
}

static bool transmitted(const void *process)
{
	return sim_ledger_transmitted(process);
}

static bool received(const void *process)
{
	return tern_list_empty(&((const struct sim_process *)process)->pending);
}

static bool closed(const void *process)
{
	return ((const struct sim_process *)process)->life != SIM_CLOSING;
}

static bool taken(const void *message)
{
	return ((const struct sim_message *)message)->taker || !sim_message_owed(message);
}

/* One receive for each message that is left, though it may well get another of the same tag. */
static void receive_the_rest(struct sim_process *process)
{
	struct sim_message *message = sim_messages_to(process->host);
	uint32_t first_id = sim_ledger_draw_id();

	for (struct sim_receive *each = process->first_receive; each; each = each->later)
		if (sim_receive_has_claim(each))
			sim_redeem(each, (struct sim_post){ .len = each->found->op.buffer.len });
	while (message && message->earlier)
		message = message->earlier;
	for (; message; message = message->later) {
		const struct sim_op *op = &message->op;

		if (!message->taker || message->taken_before > first_id)
			sim_recv(process,
				 (struct sim_post){ .len = op->buffer.len,
						    .tag = op->request.tag,
						    .flags = op->request.flags & FI_TAGGED });
	}
}

static void require_delivery(const struct sim_process *process)
{
	for (struct sim_message *each = sim_messages_to(process->host); each; each = each->earlier)
		SIM_CHECK(sim_run_until(taken, each, PATIENCE_NS), "#%u never arrives",
			  each->op.id);
}

static void cancel_the_rest(struct sim_process *process)
{
	for (struct sim_receive *each = process->first_receive; each; each = each->later)
		if (each->op.outcome == SIM_PENDING)
			sim_cancel(each);
	require(received, process, process, "a receive does not end");
}

void sim_wait_for_closes(void)
{
	for (struct sim_process *process = sim_processes; process; process = process->next)
		require(closed, process, process, "it does not close");
}

void sim_offer_receives(void)
{
	for (struct sim_process *each = running(sim_processes); each; each = running(each->next))
		sim_run_for(tern_excess(each->paused_until_ns, sim_now_ns));
	SIM_TRACE("the world drains");
	for (struct sim_process *each = running(sim_processes); each; each = running(each->next))
		receive_the_rest(each);
	sim_collectives_drain(); /* what is fenced may wait for a collective's message */
}

void sim_drain(void)
{
	sim_offer_receives();
	sim_wait_for_closes();
	sim_deferred_drain();
	for (struct sim_process *each = running(sim_processes); each; each = running(each->next)) {
		require(transmitted, each, each, "a transmit operation does not end");
		sim_ledger_settle(each);
	}
	for (struct sim_process *each = running(sim_processes); each; each = running(each->next))
		require_delivery(each);
	for (struct sim_process *each = running(sim_processes); each; each = running(each->next))
		cancel_the_rest(each);
}

void sim_close(void)
{
	sim_heal();
	sim_drain();
	for (struct sim_process *each = running(sim_processes); each; each = running(each->next))
		sim_process_close(each);
	sim_wait_for_closes();
	sim_ledger_audit();
	sim_buffers_audit();
	sim_rivals_close();
	sim_network_close();
	sim_world_close();
}
