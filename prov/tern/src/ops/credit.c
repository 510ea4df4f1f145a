#include "ops/credit.h"

/* A window grows by this factor with each grant. */
#define WINDOW_GROWTH 4

/* No grant takes more than this part of what is left, so latecomers find some. */
#define POOL_SHARE 4

/* One peer's holdings are counted in 32 bits. */
#define POOL_BYTES_MAX (UINT64_C(1) << 31)

/* Between searches for silent holders. Each looks at every peer, so many peers space them out. */
#define RECLAIM_GAP_NS (500 * TERN_MS)
#define RECLAIM_GAP_PER_PEER_NS (2 * TERN_US)

static const uint32_t minimum[TERN_CURRENCIES] = { TERN_MIN_ENVELOPES, TERN_MIN_CREDIT_BYTES };
static const uint32_t window_max[TERN_CURRENCIES] = { 1 << 15, 16 << 20 };

void tern_credit_init(struct tern_engine *engine)
{
	engine->credit_limit[TERN_ENVELOPES] = TERN_ENVELOPE_LIMIT;
	engine->credit_limit[TERN_BYTES] =
		tern_min(engine->config.unexpected_limit_bytes, POOL_BYTES_MAX);
}

static uint64_t committed(const struct tern_credit *credit)
{
	return (uint64_t)credit->promised + credit->held;
}

static uint64_t pool_left(const struct tern_engine *engine, enum tern_currency currency)
{
	return tern_excess(engine->credit_limit[currency], engine->credit_used[currency]);
}

/* Every change to an account goes through here, which keeps the pool's total true. */
static inline void adjust(struct tern_engine *engine, struct tern_partner *partner,
			  enum tern_currency currency, int64_t promised, int64_t held)
{
	struct tern_credit *credit = &partner->credit[currency];

	TERN_ASSERT(credit->promised + promised >= 0 && credit->promised + promised <= UINT32_MAX);
	TERN_ASSERT(credit->held + held >= 0 && credit->held + held <= UINT32_MAX);
	TERN_ASSERT(engine->credit_used[currency] >=
		    tern_excess(committed(credit), minimum[currency]));
	engine->credit_used[currency] -= tern_excess(committed(credit), minimum[currency]);
	credit->promised += promised;
	credit->held += held;
	engine->credit_used[currency] += tern_excess(committed(credit), minimum[currency]);
}

void tern_credit_reset(struct tern_engine *engine, struct tern_partner *partner)
{
	for (int i = 0; i < TERN_CURRENCIES; i++) {
		struct tern_credit *credit = &partner->credit[i];

		credit->spendable = minimum[i];
		if (engine)
			adjust(engine, partner, i, (int64_t)minimum[i] - credit->promised, 0);
		else
			credit->promised = minimum[i];
	}
}

void tern_credit_start_session(struct tern_session *session)
{
	memcpy(session->credit_window, minimum, sizeof(minimum));
	tern_out_init(&session->credit_out);
}

static bool is_scarce(const struct tern_engine *engine, enum tern_currency currency)
{
	return engine->credit_used[currency] > engine->credit_limit[currency] / 2;
}

static bool holds_surplus(const struct tern_partner *partner)
{
	return partner->credit[TERN_ENVELOPES].promised > minimum[TERN_ENVELOPES] ||
	       partner->credit[TERN_BYTES].promised > minimum[TERN_BYTES];
}

static void check_holder(struct tern_session *session)
{
	session->holder_checked = true;
	tern_flow_check_alive(&session->flow);
}

void tern_credit_reclaim(struct tern_engine *engine)
{
	struct tern_transport *transport = &engine->transport;
	uint32_t slots = tern_peer_slots(&transport->peers);

	if (transport->now_ns < engine->next_reclaim_ns || engine->closing)
		return;
	engine->next_reclaim_ns =
		transport->now_ns + RECLAIM_GAP_NS + slots * RECLAIM_GAP_PER_PEER_NS;
	for (uint32_t slot = 0; slot < slots; slot++) {
		struct tern_peer *peer = tern_peer_at(&transport->peers, slot);

		/* A peer with a flow was heard from lately, and is checked when that rests. */
		if (peer && !peer->flow && holds_surplus(tern_partner_of(peer)) &&
		    tern_transport_flow(transport, peer))
			check_holder(tern_session_of(peer->flow));
	}
}

static bool runs_low(const struct tern_session *session, enum tern_currency currency)
{
	return tern_session_partner(session)->credit[currency].promised <=
	       session->credit_window[currency] / 2;
}

static uint32_t grant(struct tern_session *session, enum tern_currency currency)
{
	struct tern_engine *engine = tern_session_engine(session);
	struct tern_partner *partner = tern_session_partner(session);
	struct tern_credit *credit = &partner->credit[currency];
	uint32_t window = tern_min((uint64_t)session->credit_window[currency] * WINDOW_GROWTH,
				   window_max[currency]);
	uint64_t available = tern_excess(minimum[currency], committed(credit)) +
			     (pool_left(engine, currency) + POOL_SHARE - 1) / POOL_SHARE;
	uint32_t amount = tern_min(tern_excess(window, credit->promised), available);

	if (!runs_low(session, currency))
		return 0;
	if (is_scarce(engine, currency))
		tern_credit_reclaim(engine);
	/* With the pool nearly dry, crumbs would cost a record for each message. */
	if (!amount || amount < credit->promised / 2)
		return 0;
	adjust(engine, partner, currency, amount, 0);
	session->credit_window[currency] = tern_max(credit->promised, minimum[currency]);
	return amount;
}

static void send_credit(struct tern_session *session, const struct tern_record *record)
{
	if (!record->credit[TERN_ENVELOPES] && !record->credit[TERN_BYTES])
		return;
	TERN_ASSERT(tern_out_settled(&session->credit_out));
	tern_record_load(&session->credit_out, session->credit_head, record);
	tern_out_queue(&session->flow, &session->credit_out, true);
}

void tern_credit_greet(struct tern_session *session)
{
	if (!tern_out_settled(&session->credit_out))
		return;
	tern_record_load(&session->credit_out, session->credit_head,
			 &(struct tern_record){ .type = TERN_REC_CREDIT });
	tern_out_queue(&session->flow, &session->credit_out, true);
}

void tern_credit_top_up(struct tern_session *session)
{
	struct tern_record record;

	/* One record at a time; when it settles, we are called again. */
	if (session->flow.peer->state != TERN_PEER_CONNECTED ||
	    !tern_out_settled(&session->credit_out))
		return;
	record.type = TERN_REC_CREDIT;
	for (int i = 0; i < TERN_CURRENCIES; i++)
		record.credit[i] = grant(session, i);
	send_credit(session, &record);
}

void tern_credit_spend(struct tern_session *session, uint32_t bytes)
{
	struct tern_engine *engine = tern_session_engine(session);
	struct tern_partner *partner = tern_session_partner(session);

	adjust(engine, partner, TERN_ENVELOPES, -1, 0);
	if (bytes)
		adjust(engine, partner, TERN_BYTES, -(int64_t)bytes, 0);
	if (runs_low(session, TERN_ENVELOPES) || runs_low(session, TERN_BYTES))
		tern_credit_top_up(session);
}

void tern_credit_hold(struct tern_engine *engine, struct tern_partner *partner, uint32_t bytes)
{
	adjust(engine, partner, TERN_ENVELOPES, 0, 1);
	adjust(engine, partner, TERN_BYTES, 0, bytes);
}

void tern_credit_hold_more(struct tern_engine *engine, struct tern_partner *partner, uint32_t bytes)
{
	adjust(engine, partner, TERN_BYTES, 0, bytes);
}

void tern_credit_release(struct tern_engine *engine, struct tern_partner *partner, uint32_t bytes)
{
	struct tern_flow *flow;

	adjust(engine, partner, TERN_ENVELOPES, 0, -1);
	adjust(engine, partner, TERN_BYTES, 0, -(int64_t)bytes);
	if (partner->credit[TERN_ENVELOPES].promised > TERN_MIN_ENVELOPES / 2 ||
	    partner->peer.state != TERN_PEER_CONNECTED)
		return;
	/* The sender may be waiting. Without memory, its next ping brings us here again. */
	flow = tern_transport_flow(&engine->transport, &partner->peer);
	if (flow)
		tern_credit_top_up(tern_session_of(flow));
}

bool tern_credit_can_spare(const struct tern_engine *engine, uint64_t bytes)
{
	return bytes <= pool_left(engine, TERN_BYTES);
}

void tern_credit_note_shortage(struct tern_session *session, uint32_t bytes)
{
	session->credit_window[TERN_BYTES] =
		tern_max(session->credit_window[TERN_BYTES], 2 * (uint64_t)bytes);
}

static void return_surplus(struct tern_session *session)
{
	struct tern_record record;

	record.type = TERN_REC_RETURN;
	for (int i = 0; i < TERN_CURRENCIES; i++) {
		struct tern_credit *credit = &tern_session_partner(session)->credit[i];

		record.credit[i] = tern_excess(credit->spendable, minimum[i]);
		credit->spendable -= record.credit[i];
	}
	send_credit(session, &record);
}

void tern_credit_on_resting(struct tern_session *session)
{
	const struct tern_engine *engine = tern_session_engine(session);

	return_surplus(session);
	/* Once only: our pings would keep a live holder from resting, which is when it returns. */
	if (!session->holder_checked && holds_surplus(tern_session_partner(session)) &&
	    (is_scarce(engine, TERN_ENVELOPES) || is_scarce(engine, TERN_BYTES)))
		check_holder(session);
}

void tern_credit_assert_balanced(const struct tern_engine *engine)
{
	const struct tern_peer_table *peers = &engine->transport.peers;

	for (int i = 0; TERN_ASSERTING && i < TERN_CURRENCIES; i++) {
		uint64_t used = 0;

		for (uint32_t slot = 0; slot < tern_peer_slots(peers); slot++) {
			struct tern_peer *peer = tern_peer_at(peers, slot);

			if (peer)
				used += tern_excess(committed(&tern_partner_of(peer)->credit[i]),
						    minimum[i]);
		}
		TERN_ASSERT(used == engine->credit_used[i]);
	}
}

enum tern_verdict tern_credit_on_record(struct tern_session *session,
					const struct tern_record *record)
{
	struct tern_partner *partner = tern_session_partner(session);
	bool returned = tern_record_kind(record->type) == TERN_REC_RETURN;

	for (int i = 0; i < TERN_CURRENCIES; i++) {
		struct tern_credit *credit = &partner->credit[i];

		if (record->credit[i] >
		    (returned ? credit->promised : UINT32_MAX - credit->spendable))
			return TERN_REJECTED;
	}
	for (int i = 0; i < TERN_CURRENCIES; i++) {
		if (returned) {
			adjust(tern_session_engine(session), partner, i,
			       -(int64_t)record->credit[i], 0);
			session->credit_window[i] = minimum[i];
		} else {
			partner->credit[i].spendable += record->credit[i];
		}
	}
	return TERN_TAKEN;
}
