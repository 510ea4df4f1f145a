#include "ops/credit.h"

#include "ops/peer.h"

/* A window grows by this factor with each grant. */
#define WINDOW_GROWTH 4

/* One grant takes at most 1/POOL_SHARE of what is left, so that some remains for other peers. */
#define POOL_SHARE 4

/* The least time between reclaim scans. A scan visits every peer, so it grows with their number. */
#define RECLAIM_GAP_NS (500 * TERN_MS)
#define RECLAIM_GAP_PER_PEER_NS (2 * TERN_US)

static const uint32_t minimum[TERN_CREDIT_KINDS] = { TERN_MIN_ENVELOPES, TERN_MIN_CREDIT_BYTES };
static const uint32_t window_max[TERN_CREDIT_KINDS] = { 1 << 15, 16 << 20 };

void tern_credit_init(struct tern_engine *engine)
{
	engine->credit_limit[TERN_ENVELOPES] = TERN_ENVELOPE_LIMIT;
	engine->credit_limit[TERN_BYTES] =
		tern_min(engine->config.unexpected_limit_bytes, TERN_UNEXPECTED_MAX);
}

static uint64_t committed(const struct tern_credit *credit)
{
	return (uint64_t)credit->promised + credit->held;
}

static uint64_t pool_left(const struct tern_engine *engine, enum tern_credit_kind kind)
{
	return tern_excess(engine->credit_limit[kind], engine->credit_used[kind]);
}

/* Every change to promised or held goes through here, to keep the pool's total in step. */
static inline void adjust(struct tern_engine *engine, struct tern_peer *peer,
			  enum tern_credit_kind kind, int64_t promised, int64_t held)
{
	struct tern_credit *credit = &peer->credit[kind];

	TERN_ASSERT(credit->promised + promised >= 0 && credit->promised + promised <= UINT32_MAX);
	TERN_ASSERT(credit->held + held >= 0 && credit->held + held <= UINT32_MAX);
	TERN_ASSERT(engine->credit_used[kind] >= tern_excess(committed(credit), minimum[kind]));
	engine->credit_used[kind] -= tern_excess(committed(credit), minimum[kind]);
	credit->promised += promised;
	credit->held += held;
	engine->credit_used[kind] += tern_excess(committed(credit), minimum[kind]);
}

void tern_credit_reset(struct tern_engine *engine, struct tern_peer *peer)
{
	for (int i = 0; i < TERN_CREDIT_KINDS; i++) {
		struct tern_credit *credit = &peer->credit[i];

		credit->spendable = minimum[i];
		if (engine)
			adjust(engine, peer, i, (int64_t)minimum[i] - credit->promised, 0);
		else
			credit->promised = minimum[i];
	}
}

void tern_credit_init_active(struct tern_active_peer *active)
{
	memcpy(active->credit_window, minimum, sizeof(minimum));
	tern_tx_item_init(&active->credit_item);
}

static bool is_scarce(const struct tern_engine *engine, enum tern_credit_kind kind)
{
	return engine->credit_used[kind] > engine->credit_limit[kind] / 2;
}

static bool holds_surplus(const struct tern_peer *peer)
{
	return peer->credit[TERN_ENVELOPES].promised > minimum[TERN_ENVELOPES] ||
	       peer->credit[TERN_BYTES].promised > minimum[TERN_BYTES];
}

static void check_liveness(struct tern_active_peer *active)
{
	active->liveness_checked = true;
	tern_channel_check_alive(tern_active_peer_channel(active));
}

void tern_credit_reclaim(struct tern_engine *engine)
{
	const struct tern_channel_set *channels = engine->config.channels;
	uint64_t now_ns = channels->ops->now_ns(channels);
	struct tern_active_peer *active;
	struct tern_peer *peer;

	if (now_ns < engine->next_reclaim_ns || engine->closing)
		return;
	engine->next_reclaim_ns = now_ns + RECLAIM_GAP_NS +
				  channels->ops->slot_count(channels) * RECLAIM_GAP_PER_PEER_NS;
	for (uint32_t cursor = 0; (peer = tern_peer_next(engine, &cursor));) {
		/* An active peer is skipped here, and checked when it goes idle. */
		if (!tern_peer_channel(peer)->active && holds_surplus(peer) &&
		    (active = tern_peer_activate(engine, peer)))
			check_liveness(active);
	}
}

static bool runs_low(const struct tern_active_peer *active, enum tern_credit_kind kind)
{
	return active->peer->credit[kind].promised <= active->credit_window[kind] / 2;
}

static uint32_t grant(struct tern_active_peer *active, enum tern_credit_kind kind)
{
	struct tern_engine *engine = active->engine;
	struct tern_peer *peer = active->peer;
	struct tern_credit *credit = &peer->credit[kind];
	uint32_t window =
		tern_min((uint64_t)active->credit_window[kind] * WINDOW_GROWTH, window_max[kind]);
	uint64_t available = tern_excess(minimum[kind], committed(credit)) +
			     (pool_left(engine, kind) + POOL_SHARE - 1) / POOL_SHARE;
	uint32_t amount = tern_min(tern_excess(window, credit->promised), available);

	if (!runs_low(active, kind))
		return 0;
	if (is_scarce(engine, kind))
		tern_credit_reclaim(engine);
	/* Tiny grants from a nearly empty pool would cost one CREDIT record per message. */
	if (!amount || amount < credit->promised / 2)
		return 0;
	adjust(engine, peer, kind, amount, 0);
	active->credit_window[kind] = tern_max(credit->promised, minimum[kind]);
	return amount;
}

static void send_credit(struct tern_active_peer *active, const struct tern_record *record)
{
	if (!record->credit[TERN_ENVELOPES] && !record->credit[TERN_BYTES])
		return;
	TERN_ASSERT(tern_tx_item_settled(&active->credit_item));
	tern_record_load(&active->credit_item, active->credit_head, record);
	tern_channel_queue(tern_active_peer_channel(active), &active->credit_item, true);
}

void tern_credit_send_empty(struct tern_active_peer *active)
{
	if (!tern_tx_item_settled(&active->credit_item))
		return;
	tern_record_load(&active->credit_item, active->credit_head,
			 &(struct tern_record){ .type = TERN_REC_CREDIT });
	tern_channel_queue(tern_active_peer_channel(active), &active->credit_item, true);
}

void tern_credit_top_up(struct tern_active_peer *active)
{
	struct tern_record record;

	/* Only one CREDIT record is in flight at a time. This runs again when it settles. */
	if (!tern_tx_item_settled(&active->credit_item) ||
	    !tern_peer_has_status(active->engine, active->peer, TERN_CHANNEL_OPEN))
		return;
	record.type = TERN_REC_CREDIT;
	for (int i = 0; i < TERN_CREDIT_KINDS; i++)
		record.credit[i] = grant(active, i);
	send_credit(active, &record);
}

void tern_credit_spend(struct tern_active_peer *active, uint32_t bytes)
{
	struct tern_engine *engine = active->engine;
	struct tern_peer *peer = active->peer;

	adjust(engine, peer, TERN_ENVELOPES, -1, 0);
	if (bytes)
		adjust(engine, peer, TERN_BYTES, -(int64_t)bytes, 0);
	if (runs_low(active, TERN_ENVELOPES) || runs_low(active, TERN_BYTES))
		tern_credit_top_up(active);
}

void tern_credit_hold(struct tern_engine *engine, struct tern_peer *peer, uint32_t bytes)
{
	adjust(engine, peer, TERN_ENVELOPES, 0, 1);
	adjust(engine, peer, TERN_BYTES, 0, bytes);
}

void tern_credit_hold_more(struct tern_engine *engine, struct tern_peer *peer, uint32_t bytes)
{
	adjust(engine, peer, TERN_BYTES, 0, bytes);
}

void tern_credit_release(struct tern_engine *engine, struct tern_peer *peer, uint32_t bytes)
{
	struct tern_active_peer *active;

	adjust(engine, peer, TERN_ENVELOPES, 0, -1);
	adjust(engine, peer, TERN_BYTES, 0, -(int64_t)bytes);
	if (peer->credit[TERN_ENVELOPES].promised > TERN_MIN_ENVELOPES / 2 ||
	    !tern_peer_has_status(engine, peer, TERN_CHANNEL_OPEN))
		return;
	/* The sender may be blocked on credit. If memory is short now, its next ping retries. */
	active = tern_peer_activate(engine, peer);
	if (active)
		tern_credit_top_up(active);
}

bool tern_credit_pool_has(const struct tern_engine *engine, uint64_t bytes)
{
	return bytes <= pool_left(engine, TERN_BYTES);
}

void tern_credit_note_shortage(struct tern_active_peer *active, uint32_t bytes)
{
	active->credit_window[TERN_BYTES] =
		tern_max(active->credit_window[TERN_BYTES], 2 * (uint64_t)bytes);
}

static void return_surplus(struct tern_active_peer *active)
{
	struct tern_record record;

	record.type = TERN_REC_RETURN;
	for (int i = 0; i < TERN_CREDIT_KINDS; i++) {
		struct tern_credit *credit = &active->peer->credit[i];

		record.credit[i] = tern_excess(credit->spendable, minimum[i]);
		credit->spendable -= record.credit[i];
	}
	send_credit(active, &record);
}

void tern_credit_on_idle(struct tern_active_peer *active)
{
	const struct tern_engine *engine = active->engine;

	return_surplus(active);
	/*
	 * Check only once: repeated pings would keep a live peer from going idle, and it returns
	 * its surplus only then.
	 */
	if (!active->liveness_checked && holds_surplus(active->peer) &&
	    (is_scarce(engine, TERN_ENVELOPES) || is_scarce(engine, TERN_BYTES)))
		check_liveness(active);
}

void tern_credit_assert_balanced(const struct tern_engine *engine)
{
	for (int i = 0; TERN_ASSERTING && i < TERN_CREDIT_KINDS; i++) {
		const struct tern_peer *peer;
		uint64_t used = 0;

		for (uint32_t cursor = 0; (peer = tern_peer_next(engine, &cursor));)
			used += tern_excess(committed(&peer->credit[i]), minimum[i]);
		TERN_ASSERT(used == engine->credit_used[i]);
	}
}

enum tern_verdict tern_credit_on_record(struct tern_active_peer *active,
					const struct tern_record *record)
{
	struct tern_peer *peer = active->peer;
	bool returned = tern_record_kind(record->type) == TERN_REC_RETURN;

	for (int i = 0; i < TERN_CREDIT_KINDS; i++) {
		struct tern_credit *credit = &peer->credit[i];

		if (record->credit[i] >
		    (returned ? credit->promised : UINT32_MAX - credit->spendable))
			return TERN_REJECTED;
	}
	for (int i = 0; i < TERN_CREDIT_KINDS; i++) {
		if (returned) {
			adjust(active->engine, peer, i, -(int64_t)record->credit[i], 0);
			active->credit_window[i] = minimum[i];
		} else {
			peer->credit[i].spendable += record->credit[i];
		}
	}
	return TERN_TAKEN;
}
