#include "sim/script.h"

#define PATIENCE_NS (1000 * TERN_SECOND)

struct sim_host *sim_host(uint32_t index)
{
	return &sim_network.hosts[index];
}

struct sim_process *sim_at(uint32_t index)
{
	struct sim_process *process = sim_process_on(sim_host(index));

	SIM_CHECK(process, "host %u has no process", index);
	return process;
}

struct sim_process *sim_start(uint32_t index, const struct sim_process_config *config)
{
	struct sim_process_config defaults = sim_process_defaults();

	sim_process_start(sim_host(index), config ? config : &defaults);
	return sim_at(index);
}

void sim_start_all(const struct sim_process_config *config)
{
	for (uint32_t i = 0; i < sim_network.host_count; i++)
		sim_start(i, config);
}

void sim_open_running(uint32_t host_count)
{
	sim_open(1, host_count);
	sim_start_all(NULL);
}

struct sim_op *sim_offer(uint32_t from, uint32_t to, size_t len)
{
	struct sim_message *message =
		sim_send(sim_at(from),
			 (struct sim_post){ .peer = sim_host(to), .len = len, .flags = FI_TAGGED });

	SIM_CHECK(message, "a send is refused");
	return &message->op;
}

struct sim_op *sim_expect(uint32_t at, size_t len)
{
	struct sim_receive *receive =
		sim_recv(sim_at(at), (struct sim_post){ .len = len, .flags = FI_TAGGED });

	SIM_CHECK(receive, "a receive is refused");
	return &receive->op;
}

int sim_await(const struct sim_op *op)
{
	SIM_CHECK(sim_run_until(sim_op_ended, op, PATIENCE_NS), "%s #%u hangs", op->class->name,
		  op->id);
	return op->err;
}

uint64_t sim_move(uint32_t from, uint32_t to, size_t len, size_t count)
{
	uint64_t start_ns = sim_now_ns;
	const struct sim_op *first = sim_expect(to, len);

	for (size_t i = 1; i < count; i++)
		sim_expect(to, len);
	for (size_t i = 0; i < count; i++)
		sim_offer(from, to, len);
	for (const struct sim_op *op = first; op; op = op->next)
		SIM_CHECK(!sim_await(op), "%s #%u fails with %d", op->class->name, op->id, op->err);
	return sim_now_ns - start_ns;
}

static bool has_carried(const void *bytes)
{
	return sim_network.sent_bytes >= *(const uint64_t *)bytes;
}

void sim_run_for_bytes(uint64_t bytes)
{
	bytes += sim_network.sent_bytes;
	SIM_CHECK(sim_run_until(has_carried, &bytes, PATIENCE_NS), "the traffic stops early");
}

void sim_move_partly(uint32_t from, uint32_t to, struct sim_op **send, struct sim_op **receive)
{
	*receive = sim_expect(to, 4 * SIM_MIB);
	*send = sim_offer(from, to, 4 * SIM_MIB);
	sim_run_for_bytes(SIM_MIB);
}

struct tern_peer_stats sim_peer_stats(uint32_t at, uint32_t peer)
{
	struct tern_peer_stats stats;

	for (uint32_t cursor = 0;
	     tern_transport_peer_stats(sim_at(at)->transport, &cursor, &stats);)
		if (sim_host_named(&stats.addr) == sim_host(peer))
			return stats;
	SIM_FAIL("%u knows nothing of %u", at, peer);
}

struct tern_transport_stats sim_transport_stats(uint32_t at)
{
	return sim_process_transport_stats(sim_at(at));
}
