#include "ops/credit.h"

/* A window grows by this factor with each grant. */
#define WINDOW_GROWTH 4

/* No grant takes more than this part of what is left, so latecomers find some. */
#define POOL_SHARE 4

/* One peer's holdings are counted in 32 bits. */
#define POOL_BYTES_MAX (UINT64_C(1) << 31)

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

	/* With the pool nearly dry, crumbs would cost a record for each message. */
	if (!runs_low(session, currency) || !amount || amount < credit->promised / 2)
		return 0;
	adjust(engine, partner, currency, amount, 0);
	session->credit_window[currency] = tern_max(credit->promised, minimum[currency]);
	return amount;
}

static void send_credit(struct tern_session *session, const struct tern_record *record)
{
	if (!record->credit[TERN_ENVELOPES] && !record->credit[TERN_BYTES])
		return;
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

void tern_credit_return_surplus(struct tern_session *session)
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
