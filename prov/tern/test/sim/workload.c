#include "sim/workload.h"

#include "sim/collective.h"
#include "sim/deferred.h"
#include "sim/sim.h"

#define HALVES_MAX 64
#define EAGER_MAX (64 << 10)

/* A send or a receive whose counterpart has been posted. */
struct half {
	struct sim_host *host;
	bool sends;
	struct sim_post post;
};

static struct half halves[HALVES_MAX];
static size_t half_count;

void sim_workload_open(void)
{
	half_count = 0;
}

static bool knows(const struct sim_process *process, const struct sim_host *peer)
{
	return sim_directory_draw(&process->directory, peer) != FI_ADDR_NOTAVAIL;
}

static size_t draw_len(const struct sim_mix *mix, const struct sim_host *peer)
{
	/* Where a message changes its form, or only just fits a datagram. */
	const size_t edges[] = { TERN_INJECT_SIZE, TERN_DATAGRAM_MIN - 32, peer->max_datagram - 32,
				 EAGER_MAX };
	size_t edge = edges[sim_below(TERN_COUNT_OF(edges))];

	if (edge <= mix->largest && sim_chance(0.15))
		return sim_chance(0.5) ? sim_between(edge - 1, edge + 1)
				       : sim_between(edge - 32, edge + 32);
	return sim_scale(0, mix->largest);
}

/* Few tags, so that they collide, which differ in their lowest and their highest bits. */
static uint64_t draw_tag(const struct sim_mix *mix)
{
	uint64_t number = sim_below(mix->tags);

	return number >> 1 | number << 63;
}

static uint64_t flag_if(double share, uint64_t flag)
{
	return sim_chance(share) ? flag : 0;
}

static struct sim_post draw_transmit(const struct sim_mix *mix, struct sim_host *peer,
				     uint64_t allowed)
{
	struct sim_post post = { .peer = peer };

	post.len = draw_len(mix, peer);
	post.segments = sim_scale(0, TERN_IOV_LIMIT);
	post.silent = sim_chance(mix->silent);
	post.flags = flag_if(mix->fence, FI_FENCE);
	post.flags |= flag_if(mix->more, FI_MORE);
	post.flags |= flag_if(mix->data, FI_REMOTE_CQ_DATA) & allowed;
	post.flags |= flag_if(mix->inject / 4, FI_INJECT_COMPLETE) & allowed;
	if (!(post.flags & FI_INJECT_COMPLETE))
		post.flags |= flag_if(mix->data / 4, FI_MATCH_COMPLETE) & allowed;
	if (post.len <= TERN_INJECT_SIZE)
		post.flags |= flag_if(mix->inject, FI_INJECT) & allowed;
	return post;
}

static struct sim_post draw_receive(const struct sim_mix *mix, const struct sim_post *send,
				    struct sim_host *sender)
{
	static const uint64_t masks[] = { UINT64_MAX, 1, 6, UINT64_C(1) << 63 };
	struct sim_post post = { .len = send->len,
				 .tag = send->tag,
				 .flags = send->flags & FI_TAGGED };

	if (sim_chance(mix->misfit))
		post.len = sim_between(0, 2 * post.len + 1);
	post.segments = sim_scale(0, TERN_IOV_LIMIT);
	post.peer = sim_chance(mix->directed) ? sender : NULL;
	if (sim_chance(mix->wildcard)) {
		post.ignore = masks[sim_below(TERN_COUNT_OF(masks))];
		post.tag ^= sim_random() & post.ignore;
	}
	return post;
}

static void post_half(struct half half)
{
	struct sim_process *process = sim_process_on(half.host);

	if (!sim_process_awake(process) || (half.post.peer && !knows(process, half.post.peer)))
		return;
	if (half.sends)
		sim_send(process, half.post);
	else
		sim_recv(process, half.post);
}

static void post_message(const struct sim_mix *mix, struct sim_process *process,
			 struct sim_host *peer)
{
	struct half send = { process->host, true, draw_transmit(mix, peer, UINT64_MAX) };

	send.post.flags |= flag_if(mix->tagged, FI_TAGGED);
	send.post.tag = draw_tag(mix);

	struct half receive = { peer, false, draw_receive(mix, &send.post, process->host) };
	bool sends_first = sim_chance(0.5);

	post_half(sends_first ? send : receive);
	if (half_count < HALVES_MAX && sim_chance(mix->deferred))
		halves[half_count++] = sends_first ? receive : send;
	else
		post_half(sends_first ? receive : send);
}

static void post_second_half(void)
{
	if (!half_count)
		return;

	struct half *half = &halves[sim_below(half_count)];

	post_half(*half);
	*half = halves[--half_count];
}

static void peek(const struct sim_mix *mix, struct sim_process *process, struct sim_host *peer)
{
	static const uint64_t forms[] = { 0, FI_CLAIM, FI_DISCARD };
	struct sim_post wanted = { .tag = draw_tag(mix), .flags = FI_TAGGED };
	struct sim_post post = draw_receive(mix, &wanted, peer);

	post.flags |= FI_PEEK | forms[sim_below(TERN_COUNT_OF(forms))];
	post.len = post.segments = 0;
	post_half((struct half){ process->host, false, post });
}

static void post_multi_recv(const struct sim_mix *mix, struct sim_process *process,
			    struct sim_host *peer)
{
	struct sim_post wanted = { .tag = draw_tag(mix) }, post;

	wanted.flags = flag_if(mix->tagged / 2, FI_TAGGED);
	post = draw_receive(mix, &wanted, peer);
	post.flags |= FI_MULTI_RECV;
	post.segments = 1;
	post.len = sim_scale(64, 2 * mix->largest);
	post_half((struct half){ process->host, false, post });
}

static bool is_pending(const struct sim_receive *receive)
{
	return receive->op.outcome == SIM_PENDING;
}

static struct sim_receive *pick_receive(const struct sim_process *process,
					bool (*suits)(const struct sim_receive *))
{
	struct sim_receive *picked = NULL;
	uint64_t seen = 0;

	for (struct sim_receive *each = process->first_receive; each; each = each->later)
		if (suits(each) && !sim_below(++seen))
			picked = each;
	return picked;
}

static void redeem(const struct sim_mix *mix, const struct sim_process *process)
{
	struct sim_receive *claim = pick_receive(process, sim_receive_has_claim);

	if (!claim)
		return;

	struct sim_post sent = { .len = claim->found->op.buffer.len };

	sim_redeem(claim, sim_chance(0.3) ? (struct sim_post){ .flags = FI_DISCARD }
					  : draw_receive(mix, &sent, NULL));
}

static void cancel_receive(const struct sim_process *process)
{
	struct sim_receive *receive = pick_receive(process, is_pending);

	if (receive)
		sim_cancel(receive);
}

static void cancel_transmit(const struct sim_process *process)
{
	struct sim_op *picked = NULL;
	uint64_t seen = 0;

	tern_list_for_each(node, &process->pending) {
		struct sim_op *op = tern_container_of(node, struct sim_op, pending);

		if (op->role != TERN_COUNT_RECV && op->request.context && !sim_below(++seen))
			picked = op;
	}
	if (picked)
		sim_op_cancel(picked);
}

static void post_rma(const struct sim_mix *mix, struct sim_process *process, struct sim_host *peer)
{
	bool writes = sim_chance(0.5);
	struct sim_post post = draw_transmit(mix, peer, writes ? FI_INJECT | FI_REMOTE_CQ_DATA : 0);
	size_t ranges = sim_scale(1, TERN_RMA_IOV_LIMIT);

	post.flags |= writes ? FI_WRITE : FI_READ;
	sim_rma(process, post, ranges,
		sim_chance(mix->violation) ? sim_between(TERN_CAUSE_BAD_KEY, TERN_CAUSE_BAD_ACCESS)
					   : TERN_CAUSE_NONE);
}

static void post_atomics(const struct sim_mix *mix, struct sim_process *process,
			 struct sim_host *peer)
{
	for (uint64_t left = sim_scale(1, 4); left; left--)
		sim_atomic(process, draw_transmit(mix, peer, FI_INJECT));
}

/* One of the newest, which are the likeliest to be in use. */
static void close_region(const struct sim_host *host)
{
	struct sim_process *process = sim_process_on(host);

	if (!sim_process_awake(process) || tern_list_empty(&process->regions))
		return;

	struct tern_list *node = process->regions.prev;

	while (node->prev != &process->regions && sim_chance(0.6))
		node = node->prev;
	sim_region_close(tern_container_of(node, struct sim_region, link));
}

/* Removes an address, reuses its index, or inserts an address a second time. */
static void change_directory(struct sim_process *process, struct sim_host *peer)
{
	fi_addr_t index = sim_below(tern_min(sim_network.host_count, 4) + 2);
	struct sim_host *host = sim_directory_host(&process->directory, index) ? NULL : peer;

	SIM_TRACE("%u sets index %" PRIu64 " to %d", process->host->index, index,
		  host ? (int)host->index : -1);
	sim_directory_set(&process->directory, index, host);
}

static void flush(struct sim_process *process)
{
	if (sim_chance(0.4))
		tern_engine_flush(process->engine);
	else if (sim_chance(0.4))
		tern_engine_send_acks(process->engine);
	else
		tern_engine_progress(process->engine);
	sim_process_poll(process);
}

void sim_workload_act(const struct sim_mix *mix, enum sim_action action,
		      struct sim_process *process, struct sim_host *peer)
{
	if ((action == SIM_RMA || action == SIM_ATOMIC) && !knows(process, peer))
		return;
	switch (action) {
	case SIM_MESSAGE:
		post_message(mix, process, peer);
		break;
	case SIM_SECOND_HALF:
		post_second_half();
		break;
	case SIM_PEEK:
		peek(mix, process, peer);
		break;
	case SIM_REDEEM:
		redeem(mix, process);
		break;
	case SIM_CANCEL:
		(sim_chance(0.5) ? cancel_receive : cancel_transmit)(process);
		break;
	case SIM_MULTI_RECV:
		post_multi_recv(mix, process, peer);
		break;
	case SIM_RMA:
		post_rma(mix, process, peer);
		break;
	case SIM_ATOMIC:
		post_atomics(mix, process, peer);
		break;
	case SIM_DEFER:
		if (mix->fence <= 0 && knows(process, peer))
			sim_defer(process, peer, draw_len(mix, peer));
		break;
	case SIM_COLLECTIVE:
		sim_collectives_act(mix->largest);
		break;
	case SIM_CLOSE_REGION:
		close_region(peer);
		break;
	case SIM_CHANGE_DIRECTORY:
		change_directory(process, peer);
		break;
	case SIM_REOPEN_TX:
		sim_process_reopen_tx(process);
		break;
	default:
		flush(process);
	}
}
