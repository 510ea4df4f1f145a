#include "transport/flow.h"

#include "transport/channel_ops.h"
#include "transport/pieces.h"
#include "transport/sequence.h"
#include "transport/timer.h"

/*
 * Until the peer advises us, we may be one of many that start at once. A new connection assumes
 * little of its receive queue, and a later flow what was last advised, within a stock buffer's
 * part.
 */
#define FIRST_ADVICE_KIB 6
#define KEPT_ADVICE_MAX_KIB 48

static void start(struct tern_flow *flow)
{
	uint64_t now_ns = flow->transport->now_ns;
	struct tern_flow_tx *tx = &flow->tx;

	*tx = (struct tern_flow_tx){
		.advised_bytes = tern_max(flow->conn->advised_kib, FIRST_ADVICE_KIB) << 10,
		.last_stamp = now_ns >> TERN_STAMP_SHIFT,
		.echo_stamp = now_ns >> TERN_STAMP_SHIFT,
		.echoable_stamp = now_ns >> TERN_STAMP_SHIFT,
		.reorder_due_ns = TERN_NEVER,
	};
	tern_list_init(&tx->urgent);
	tern_list_init(&tx->records);
	tern_list_init(&tx->short_bulk);
	tern_list_init(&tx->long_bulk);
	tern_list_init(&tx->in_flight);
	tern_list_init(&tx->lost);
	tern_list_init(&tx->refused);
	tern_congestion_init(&tx->cc, flow->conn->resume_window, now_ns);

	flow->rx = (struct tern_flow_rx){ .ack_due_ns = TERN_NEVER };
	tern_list_init(&flow->rx.held);
	tern_list_init(&flow->rx.pieces);
	tern_list_init(&flow->rx.delayed_link);
	flow->mtu = (struct tern_mtu_search){ 0 };
	flow->owed = 0;
	flow->port_closed = flow->checking_alive = false;
	tern_timer_expect_answer(flow);
}

static void stop(struct tern_flow *flow)
{
	while (flow->tx.oldest) {
		struct tern_packet *packet = flow->tx.oldest;

		flow->tx.oldest = packet->next;
		tern_pool_unreserve(&flow->transport->packets, packet->followers);
		tern_pool_put(&flow->transport->packets, packet);
	}
	tern_sequence_clear(flow);
	tern_pieces_clear(flow);
	tern_list_remove(&flow->ready_link);
	tern_list_remove(&flow->doomed_link);
	tern_list_remove(&flow->rx.delayed_link);
	tern_retry_not_overdue(flow);
}

struct tern_flow *tern_flow_open(struct tern_transport *transport, struct tern_conn *conn)
{
	struct tern_flow *flow = calloc(1, sizeof(*flow) + transport->upcalls->active_user_size);

	if (!flow)
		return NULL;
	if (!tern_heap_insert(&transport->timers, &flow->timer,
			      tern_transport_clock(transport) +
				      tern_timer_rest_ns(transport, conn))) {
		free(flow);
		return NULL;
	}
	flow->channel.ops = &tern_transport_channel_ops;
	flow->transport = transport;
	flow->conn = conn;
	tern_list_init(&flow->ready_link);
	tern_list_init(&flow->doomed_link);
	start(flow);
	conn->channel.active = &flow->channel;
	transport->upcalls->activated(transport->upcall_context, &conn->channel);
	return flow;
}

void tern_flow_close(struct tern_flow *flow)
{
	struct tern_transport *transport = flow->transport;
	struct tern_conn *conn = flow->conn;

	stop(flow);
	tern_heap_remove(&transport->timers, &flow->timer);
	conn->resume_window = flow->tx.cc.window;
	conn->advised_kib = tern_min(flow->tx.advised_bytes >> 10, KEPT_ADVICE_MAX_KIB);
	conn->rested_at_ms = transport->now_ns / TERN_MS;
	conn->channel.active = NULL;
	free(flow);
	tern_transport_reap(transport, conn);
	if (tern_transport_idle(transport)) {
		tern_pool_trim(&transport->packets);
		transport->upcalls->all_idle(transport->upcall_context);
	}
}

void tern_flow_lose(struct tern_flow *flow, enum tern_cause_kind kind, uint32_t detail,
		    uint64_t unseen_after_ns)
{
	struct tern_transport *transport = flow->transport;
	struct tern_conn *conn = flow->conn;
	struct tern_cause cause = { kind, detail, conn->dest.addr };

	/* A late response must not complete an attempt that has already been reported as failed. */
	if (conn->state == TERN_CONN_CONNECTING)
		conn->spare_id = 0;
	conn->state = TERN_CONN_UNCONNECTED;
	conn->resume_window = 0;
	conn->advised_kib = 0;
	conn->rtt = (struct tern_rtt){ 0 };
	stop(flow);
	start(flow);
	tern_timer_at(flow, transport->now_ns);
	if (tern_cause_is_death(kind))
		transport->stats.deaths++;
	transport->upcalls->lost(&flow->channel, &cause, unseen_after_ns);
}

void tern_flow_check_alive(struct tern_flow *flow)
{
	if (flow->conn->state != TERN_CONN_CONNECTED || !tern_flow_quiet(flow))
		return;
	flow->checking_alive = true;
	tern_transport_clock(flow->transport);
	tern_timer_ask(flow);
}
