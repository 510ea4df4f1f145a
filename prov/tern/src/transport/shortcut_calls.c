/* The calls that transport.h offers to a shortcut. */
#include "transport/lifecycle.h"
#include "transport/pack.h"
#include "transport/round.h"
#include "transport/schedule.h"
#include "transport/send.h"

void tern_transport_set_shortcut(struct tern_transport *transport, struct tern_shortcut *shortcut)
{
	transport->shortcut = shortcut;
}

bool tern_transport_progress(struct tern_transport *transport)
{
	return tern_round_progress(transport);
}

void tern_transport_flush(struct tern_transport *transport)
{
	tern_round_flush(transport);
}

uint32_t tern_transport_peer_count(const struct tern_transport *transport)
{
	return transport->conns.count;
}

struct tern_tx_item *tern_transport_take_queued(struct tern_active_channel *channel)
{
	struct tern_active_conn *active = tern_active_of(channel);
	struct tern_list *queue = tern_list_empty(&active->pack.urgent) ? &active->pack.records
									: &active->pack.urgent;
	struct tern_tx_item *item;

	if (tern_list_empty(queue))
		return NULL;
	item = tern_list_first(queue, struct tern_tx_item, link);
	tern_pack_unqueue(active, item);
	return item;
}

void tern_transport_note_shortcut(struct tern_active_channel *channel)
{
	tern_active_of(channel)->conn->on_shortcut = true;
}

void tern_transport_count_sent(struct tern_active_channel *channel, uint64_t bytes)
{
	TERN_COUNT_TRAFFIC(tern_active_of(channel), tx_pkts, 1);
	TERN_COUNT_TRAFFIC(tern_active_of(channel), tx_bytes, bytes);
}

void tern_transport_count_received(struct tern_active_channel *channel, uint64_t bytes)
{
	TERN_COUNT_TRAFFIC(tern_active_of(channel), rx_pkts, 1);
	TERN_COUNT_TRAFFIC(tern_active_of(channel), rx_bytes, bytes);
}

void tern_transport_check_soon(struct tern_active_channel *channel)
{
	struct tern_active_conn *active = tern_active_of(channel);

	tern_schedule_timer(active, active->transport->now_ns);
}

void tern_transport_nudge(struct tern_active_channel *channel)
{
	struct tern_active_conn *active = tern_active_of(channel);

	tern_transport_clock(active->transport);
	tern_schedule_control(active, TERN_PENDING_ACK);
	tern_send_turn(active, false);
}

void tern_transport_fail(struct tern_active_channel *channel, enum tern_cause_kind kind)
{
	struct tern_active_conn *active = tern_active_of(channel);

	tern_transport_clock(active->transport);
	tern_lifecycle_lose(active, kind, 0, TERN_MOVE_NONE);
}
