#include "ops/pending.h"

#include "ops/peer.h"
#include "ops/rx_msg.h"
#include "ops/tx_op.h"

/* Counts an operation, and lists it if it is wanted and there is room. peer may be NULL. */
static void add(const struct tern_engine *engine, struct tern_pending *pending, bool wanted,
		struct tern_peer *peer, struct tern_pending_op op)
{
	pending->counts[op.waits_for]++;
	if (!wanted || pending->op_count == pending->op_room)
		return;
	op.any_peer = !peer;
	if (peer)
		op.peer = *tern_peer_address(engine, peer);
	pending->ops[pending->op_count++] = op;
}

static enum tern_waits_for tx_op_waits_for(const struct tern_active_peer *active,
					   const struct tern_tx_op *tx_op)
{
	const struct tern_tx_item *item = &tx_op->item;

	if (!tern_peer_has_status(active->engine, active->peer, TERN_CHANNEL_CONNECTED))
		return TERN_WAITS_CONNECTION;
	if (!tx_op->started)
		return tx_op->fences_before != active->started_fences &&
				       !tern_list_empty(&active->started)
			       ? TERN_WAITS_FENCE
			       : TERN_WAITS_CREDIT;
	if (item->first_sent_ns == TERN_NEVER || item->sent < item->limit)
		return TERN_WAITS_WINDOW;
	if (!tern_tx_item_settled(item))
		return TERN_WAITS_ACK;
	return tern_record_kind(item->type) == TERN_REC_LONG ? TERN_WAITS_MATCH : TERN_WAITS_REPLY;
}

/* The tag is the first field of a tagged record. */
static uint64_t tag_of(const struct tern_tx_op *tx_op)
{
	const uint8_t *at = tx_op->item.head;

	return tx_op->item.type & TERN_REC_TAGGED ? tern_get(&at, 8) : 0;
}

static void add_tx_ops(struct tern_active_peer *active, size_t list_max,
		       struct tern_pending *pending)
{
	const struct tern_list *lists[] = { &active->started, &active->waiting };
	enum tern_waits_for last = TERN_WAITS_WINDOW, rest = last;
	uint32_t examined = 0;

	for (size_t i = 0; i < TERN_COUNT_OF(lists); i++) {
		uint32_t end = examined + TERN_PENDING_EXAMINED_MAX;

		tern_list_for_each(link, lists[i]) {
			struct tern_tx_op *tx_op = tern_container_of(link, struct tern_tx_op, link);

			if (examined == end) {
				rest = last;
				break;
			}
			last = tx_op_waits_for(active, tx_op);
			add(active->engine, pending, examined++ < list_max, active->peer,
			    (struct tern_pending_op){ .flags = tx_op->completion.flags,
						      .len = tx_op->completion.len,
						      .tag = tag_of(tx_op),
						      .waits_for = last });
		}
	}
	pending->counts[rest] += active->tx_op_count - examined;
}

static void add_matched_receives(struct tern_active_peer *active, size_t list_max,
				 struct tern_pending *pending)
{
	size_t examined = 0, found = 0;

	tern_list_for_each(link, &active->rx_msgs) {
		const struct tern_receive *receive =
			tern_container_of(link, struct tern_rx_msg, link)->receive;

		if (examined++ == TERN_PENDING_EXAMINED_MAX)
			break;
		if (receive)
			add(active->engine, pending, found++ < list_max, active->peer,
			    (struct tern_pending_op){ .flags = receive->completion.flags,
						      .len = receive->message_len,
						      .tag = receive->completion.tag,
						      .waits_for = TERN_WAITS_PAYLOAD });
	}
}

void tern_pending_of_peer(const struct tern_engine *engine, uint32_t slot, size_t list_max,
			  struct tern_pending *pending)
{
	const struct tern_channel_set *channels = engine->config.channels;
	struct tern_channel *channel = channels->ops->at(channels, slot);

	if (!channel || !channel->active)
		return;
	add_tx_ops(tern_active_peer_of(channel->active), list_max, pending);
	add_matched_receives(tern_active_peer_of(channel->active), list_max, pending);
}

void tern_pending_posted(const struct tern_engine *engine, struct tern_pending *pending)
{
	/* Untagged ones last: MPI keeps such buffers posted for itself. */
	for (size_t space = TERN_SPACES; space--;) {
		size_t examined = 0;

		tern_list_for_each(link, &engine->matchers[space].posted) {
			const struct tern_receive *receive =
				tern_container_of(link, struct tern_receive, posted.in_order);

			if (examined++ == TERN_PENDING_EXAMINED_MAX)
				break;
			add(engine, pending, true, receive->posted.source,
			    (struct tern_pending_op){ .flags = receive->completion.flags,
						      .len = receive->capacity,
						      .tag = receive->posted.tag,
						      .waits_for = TERN_WAITS_MESSAGE });
		}
	}
}
