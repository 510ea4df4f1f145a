#include "transport/mtu.h"

#include "transport/timer.h"

#define TRIES_PER_SIZE 4
#define PROBE_WAIT_MIN_NS TERN_MS

/* Chance loss can end a search too low, and paths change. */
#define SEARCH_AGAIN_NS (2 * TERN_SECOND)

void tern_mtu_start(struct tern_conn *conn, uint16_t limit)
{
	conn->mtu_limit = limit;
	conn->mtu = TERN_DATAGRAM_MIN;
}

static void send_probe(struct tern_flow *flow)
{
	flow->mtu.sent_ns = flow->transport->now_ns;
	flow->mtu.due_ns = flow->mtu.sent_ns +
			   tern_max(tern_rtt_probe_ns(&flow->conn->rtt, 0), PROBE_WAIT_MIN_NS);
	tern_flow_owe(flow, TERN_OWE_SIZE_PROBE);
	tern_timer_at(flow, flow->mtu.due_ns);
}

/* The limit first, since it usually works, and then by halves. */
static void try_next_size(struct tern_flow *flow)
{
	struct tern_mtu_search *search = &flow->mtu;
	struct tern_conn *conn = flow->conn;

	search->tries = 0;
	if (conn->mtu + 1 >= search->too_large) {
		search->size = 0;
		search->due_ns = flow->transport->now_ns + SEARCH_AGAIN_NS;
		flow->owed &= ~TERN_OWE_SIZE_PROBE;
		return;
	}
	search->size = search->too_large > conn->mtu_limit ? conn->mtu_limit
							   : (conn->mtu + search->too_large) / 2;
	send_probe(flow);
}

void tern_mtu_search(struct tern_flow *flow)
{
	if (flow->mtu.size || flow->transport->now_ns < flow->mtu.due_ns)
		return;
	flow->mtu.too_large = flow->conn->mtu_limit + 1;
	try_next_size(flow);
}

void tern_mtu_on_answer(struct tern_flow *flow, uint16_t size)
{
	struct tern_conn *conn = flow->conn;

	if (size <= conn->mtu || size > conn->mtu_limit)
		return;
	conn->mtu = size;
	/* An answer that came late has overturned a verdict. */
	if (size >= flow->mtu.too_large)
		flow->mtu.too_large = conn->mtu_limit + 1;
	if (flow->mtu.size)
		try_next_size(flow);
}

uint64_t tern_mtu_on_timer(struct tern_flow *flow)
{
	struct tern_mtu_search *search = &flow->mtu;

	if (search->size && search->due_ns <= flow->transport->backlog.read_until_ns) {
		/* A peer that answers nothing is slow or gone, and says nothing about sizes. */
		if (flow->silent_since_ns <= search->sent_ns && flow->tx.oldest) {
			search->due_ns +=
				tern_min(search->due_ns - search->sent_ns, TERN_PROBE_MAX_NS);
		} else if (++search->tries < TRIES_PER_SIZE) {
			send_probe(flow);
		} else {
			search->too_large = search->size;
			try_next_size(flow);
		}
	}
	return search->size ? search->due_ns : TERN_NEVER;
}

void tern_mtu_on_resend(struct tern_flow *flow, const struct tern_packet *packet)
{
	if (!tern_mtu_suspects(packet) || TERN_HEADER_SIZE + packet->body_len > flow->conn->mtu)
		return;
	flow->conn->mtu = TERN_DATAGRAM_MIN;
	flow->mtu = (struct tern_mtu_search){ 0 };
	flow->owed &= ~TERN_OWE_SIZE_PROBE;
}
