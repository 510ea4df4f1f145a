#include "bench/workload.h"

#include "common/clock.h"
#include "common/fail.h"

#define STEPS_POSTED 2 /* the other side can be a step ahead, and should find receives posted */
#define PATIENCE_NS (10 * NS_PER_S)

struct batch {
	size_t count, size;
};

/* What the leader, or else the follower, sends in a step. */
static struct batch batch_of(const struct workload *load, bool leader)
{
	if (load->kind == WORKLOAD_STREAM && !leader)
		return (struct batch){ .count = 1 };
	return (struct batch){ .count = load->window * load->peers, .size = load->size };
}

static void post_receives(struct workload *load)
{
	while (load->in.idle) {
		struct slot *slot = slots_take(&load->in);

		load->fabric.ep = load->eps[slot->number];
		slot_receive(slot, load->size, 0, 0);
	}
}

void workload_open(struct workload *load, const char *provider, struct control *control)
{
	size_t receives = STEPS_POSTED * batch_of(load, !load->leader).count;
	struct fabric *fabric = &load->fabric;

	fabric_open(fabric, &(struct fabric_config){ .provider = provider }, PATIENCE_NS);
	fabric->control = control;
	for (size_t i = 0; i < load->peers; i++) {
		load->eps[i] = !i || load->leader ? fabric->ep : fabric_add_endpoint(fabric);
		if (!i || !load->leader)
			fabric_send_name(load->eps[i], control);
		load->addresses[i] = !i || load->leader ? fabric_receive_name(fabric, control)
							: load->addresses[0];
	}
	/* One spare, so that a send's completion may trail its answer. */
	slots_open(&load->out, fabric, batch_of(load, load->leader).count + 1, load->size, 0);
	slots_open(&load->in, fabric, receives, load->size, SLOTS_COLLECT);
	for (size_t i = 0; i < receives; i++)
		load->in.all[i].number = i % load->peers;
	post_receives(load);
}

/* Used receives are posted again while the messages travel. */
static void send_batch(struct workload *load)
{
	struct batch batch = batch_of(load, load->leader);

	for (size_t i = 0, peer = 0; i < batch.count; i++) {
		load->fabric.ep = load->eps[peer];
		slot_send(slots_take(&load->out), batch.size, load->addresses[peer], 0);
		if (++peer == load->peers)
			peer = 0;
	}
	post_receives(load);
}

static void receive_batch(struct workload *load)
{
	struct batch batch = batch_of(load, !load->leader);

	for (size_t i = 0; i < batch.count; i++) {
		struct slot *slot;

		/* One peer can fall several steps behind, and then needs more than is posted. */
		if (!load->in.finished && load->kind == WORKLOAD_EXCHANGE)
			post_receives(load);
		slot = slots_collect(&load->in);
		if (slot->length != batch.size)
			fail("received %zu bytes instead of %zu", slot->length, batch.size);
		slot_release(slot);
	}
}

void workload_step(struct workload *load)
{
	if (load->leader || load->kind == WORKLOAD_EXCHANGE) {
		send_batch(load);
		receive_batch(load);
	} else {
		receive_batch(load);
		send_batch(load);
	}
}

void workload_finish_sends(struct workload *load)
{
	load->fabric.idle_since_ns = 0; /* sleeping between slices is no stall */
	while (load->out.in_flight)
		workload_poll(load);
}

void workload_poll(struct workload *load)
{
	transfer_wait(&load->fabric);
}

double workload_figure(const struct workload *load, uint64_t steps, uint64_t elapsed_ns)
{
	struct batch out = batch_of(load, true), back = batch_of(load, false);
	double step_us = (double)elapsed_ns / 1000 / (double)steps;

	if (load->kind == WORKLOAD_LATENCY)
		return step_us / 2;
	return (double)(out.count * out.size + back.count * back.size) / step_us;
}
