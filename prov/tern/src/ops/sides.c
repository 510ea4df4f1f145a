/* Opening and closing an engine's transmit or receive side, while the other goes on. */
#include "ops/peer.h"
#include "ops/rx_msg.h"
#include "ops/trigger.h"
#include "ops/tx_op.h"

void tern_engine_open_tx(struct tern_engine *engine, struct tern_completion_queue *queue)
{
	engine->config.tx_queue = queue;
}

void tern_engine_open_rx(struct tern_engine *engine, struct tern_completion_queue *queue,
			 uint64_t caps)
{
	engine->config.rx_queue = queue;
	engine->config.caps = caps;
	engine->config.holds_remote_access = false;
}

static struct tern_tx_op *tx_op_of(struct tern_list *link)
{
	return tern_container_of(link, struct tern_tx_op, link);
}

static void ignore_end(struct tern_observer *observer, const struct tern_completion *completion)
{
}

/* Whatever becomes of these operations, no queue or counter hears of it, not even a later one. */
static void silence(struct tern_engine *engine, struct tern_list *tx_ops)
{
	static struct tern_observer nobody = { .ended = ignore_end, .silent = true };

	tern_list_for_each(link, tx_ops) {
		struct tern_tx_op *tx_op = tx_op_of(link);

		if (tx_op->completed_early)
			continue;
		if (tx_op->completion.context)
			tern_contexts_remove(&engine->tx_op_contexts, &tx_op->by_context);
		tx_op->completion.context = NULL;
		tx_op->counter = NULL;
		/* Now, so that the counter of deferred work is free to close. */
		if (tx_op->observer) {
			tx_op->observer->silent = true;
			tx_op->observer->ended(tx_op->observer, &tx_op->completion);
		}
		tx_op->observer = &nobody;
	}
}

static void close_tx_ops(struct tern_active_peer *active)
{
	silence(active->engine, &active->waiting);
	silence(active->engine, &active->started);
	tern_tx_op_abandon_user_buffers(active);
}

void tern_engine_close_tx(struct tern_engine *engine)
{
	struct tern_counter **counters = engine->config.counters;

	engine->config.tx_queue = NULL;
	engine->tx_closings++;
	counters[TERN_COUNT_SEND] = counters[TERN_COUNT_READ] = counters[TERN_COUNT_WRITE] = NULL;
	tern_trigger_drop(engine, FI_TRANSMIT);
	tern_peer_for_each_active(engine, close_tx_ops);
}

void tern_engine_close_rx(struct tern_engine *engine)
{
	struct tern_counter **counters = engine->config.counters;

	engine->config.rx_queue = NULL;
	engine->config.caps = 0;
	engine->config.holds_remote_access = true;
	counters[TERN_COUNT_RECV] = NULL;
	counters[TERN_COUNT_REMOTE_READ] = counters[TERN_COUNT_REMOTE_WRITE] = NULL;
	tern_trigger_drop(engine, FI_RECV);
	tern_peer_for_each_active(engine, tern_rx_msg_disown_all);
	tern_receive_drop_all(engine);
}
