#include "transport/round.h"

#include "transport/ack.h"
#include "transport/close.h"
#include "transport/dispatch.h"
#include "transport/lifecycle.h"
#include "transport/reset.h"
#include "transport/send.h"
#include "transport/timer.h"

/* How soon to try again when the link is full or memory is short. */
#define RETRY_NS (50 * TERN_US)
/* The same, once the link has stalled. */
#define STALLED_RETRY_NS (2 * TERN_MS)

/* A wait in the host that may pass for queueing delay: half of what congestion control allows. */
#define HARMLESS_WAIT_NS (60 * TERN_US)

/* Connections that one flush serves, so that receiving is not kept waiting. */
#define FLUSH_CONNS 256

/* So many small posts leave without a full batch, for the receiver to work on meanwhile. */
#define HELD_POSTS_MAX 160

/* While the window is full, posting reads acks each time that this much more has queued. */
#define POLL_EVERY_BYTES (UINT64_C(64) << 10)
/* While it has room, posting full batches reads them this often. */
#define POLL_EVERY_NS (150 * TERN_US)

/* Posting to many peers in a row reads their answers this often, before they overflow the queue. */
#define POLL_EVERY_LONE_POSTS 32
#define CATCH_UP_ROUNDS 64

static void give_turn(struct tern_active_conn *active, bool posting)
{
	if (!tern_send_turn(active, posting))
		active->transport->blocked = true;
}

/*
 * Each ready connection gets one turn, and goes to the back if it has more. posting, unless it is
 * NULL, is one to which the application is still posting.
 */
static void serve_ready(struct tern_transport *transport, const struct tern_active_conn *posting)
{
	struct tern_list *last = transport->ready.prev;

	transport->blocked = false;
	for (int i = 0; i < FLUSH_CONNS && !tern_list_empty(&transport->ready); i++) {
		struct tern_list *link = transport->ready.next;
		struct tern_active_conn *active =
			tern_container_of(link, struct tern_active_conn, schedule.link);

		give_turn(active, active == posting);
		if (link == last || transport->blocked)
			break;
	}
}

static void do_housekeeping(struct tern_transport *transport)
{
	uint64_t offer_due_ns =
		tern_lifecycle_expire_offers(transport, transport->backlog.read_until_ns);

	tern_close_sweep(transport);
	tern_close_sweep_keepalives(transport);
	transport->housekeeping_due_ns = tern_min(
		offer_due_ns, tern_min(transport->sweep_due_ns, transport->keepalive_due_ns));
}

static bool run_round(struct tern_transport *transport, const struct tern_active_conn *posting)
{
	struct tern_link *link = transport->config.link;
	uint64_t now_ns = tern_transport_clock(transport);
	struct tern_rx_batch batch;

	transport->set.round_ns = now_ns;
	transport->lone_posts = 0;
	link->ops->receive(link, now_ns, &batch);
	/* Preempted since the first reading, we would take a round trip for shorter than it was. */
	if (batch.count)
		now_ns = tern_transport_clock(transport);
	transport->waits_unknown =
		link->hides_waits && now_ns - transport->drained_ns > HARMLESS_WAIT_NS;
	if (batch.drained)
		transport->drained_ns = now_ns;
	for (uint32_t i = 0; i < batch.count; i++)
		tern_dispatch(transport, &batch.items[i]);
	if (tern_unlikely(!tern_list_empty(&transport->pending_resets)))
		tern_reset_apply_pending(transport, &batch);

	tern_backlog_on_batch(&transport->backlog, link, &batch, transport->set.round_ns, now_ns);
	/* A close ends on time, however much is still unread. */
	if (tern_unlikely(transport->closing) &&
	    now_ns >= transport->linger_until_ns + TERN_GOODBYE_NS)
		transport->backlog.read_until_ns = transport->set.round_ns;
	if (tern_heap_due_ns(&transport->timers) <= transport->backlog.read_until_ns)
		tern_timer_run(transport);
	if (tern_unlikely(transport->housekeeping_due_ns <= transport->backlog.read_until_ns))
		do_housekeeping(transport);
	if (!tern_list_empty(&transport->ready))
		serve_ready(transport, posting);
	return batch.count;
}

bool tern_round_progress(struct tern_transport *transport)
{
	transport->progress_calls++;
	return run_round(transport, NULL);
}

void tern_round_flush(struct tern_transport *transport)
{
	transport->progress_calls++;
	if (!tern_list_empty(&transport->ready))
		serve_ready(transport, NULL);
}

/* Nothing else may drive the endpoint while the application posts, so a shortcut gets a turn. */
static void round_in_post(struct tern_transport *transport, const struct tern_active_conn *posting)
{
	run_round(transport, posting);
	if (transport->shortcut)
		transport->shortcut->ops->round_in_post(transport->shortcut);
}

static void catch_up(struct tern_transport *transport)
{
	for (int i = 0; i < CATCH_UP_ROUNDS; i++) {
		round_in_post(transport, NULL);
		if (transport->backlog.read_until_ns == transport->set.round_ns)
			return;
	}
}

void tern_round_post(struct tern_active_conn *active, bool more_follows)
{
	struct tern_transport *transport = active->transport;

	if (!more_follows && active->round.lone_post_call != transport->progress_calls) {
		active->round.lone_post_call = transport->progress_calls;
		give_turn(active, false);
		if (tern_unlikely(++transport->lone_posts >= POLL_EVERY_LONE_POSTS))
			catch_up(transport);
		return;
	}
	if (active->pack.queued_bytes < TERN_BATCH_BYTES) {
		active->round.polled_at_bytes = 0;
		if (tern_send_hold_post(active) >= HELD_POSTS_MAX)
			give_turn(active, false);
		return;
	}
	if (active->pack.queued_bytes < active->round.polled_at_bytes + POLL_EVERY_BYTES &&
	    active->round.polled_at_bytes)
		return;
	give_turn(active, true);
	active->round.polled_at_bytes = 0;
	if (active->pack.queued_bytes >= TERN_BATCH_BYTES)
		active->round.polled_at_bytes = active->pack.queued_bytes;
	/* An application that only posts would never see its window open, or repair a loss. */
	if (active->round.polled_at_bytes ||
	    transport->now_ns - transport->set.round_ns > POLL_EVERY_NS)
		round_in_post(transport, active);
}

void tern_round_send_acks(struct tern_transport *transport)
{
	tern_ack_stop_delaying(transport);
	for (uint32_t served = 0; served < transport->timers.count; served += FLUSH_CONNS) {
		tern_round_flush(transport);
		if (tern_list_empty(&transport->ready) || transport->blocked)
			return;
	}
}

uint64_t tern_round_due_ns(const struct tern_transport *transport)
{
	const struct tern_link *link = transport->config.link;
	uint64_t retry_ns = link->stalled ? STALLED_RETRY_NS : RETRY_NS;
	uint64_t due_ns =
		tern_min(tern_heap_due_ns(&transport->timers), transport->housekeeping_due_ns);
	bool ready = !tern_list_empty(&transport->ready);

	if ((ready && !transport->blocked) || !tern_list_empty(&transport->pending_resets))
		return 0;
	if (tern_unlikely(link->recovery_ns))
		due_ns = tern_min(due_ns, link->recovery_ns);
	if (ready || link->backlogged)
		return tern_min(due_ns, transport->now_ns + retry_ns);
	return due_ns;
}
