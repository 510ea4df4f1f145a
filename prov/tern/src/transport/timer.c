#include "transport/timer.h"

#include "transport/ack.h"
#include "transport/audit.h"
#include "transport/close.h"
#include "transport/failover.h"
#include "transport/fallback.h"
#include "transport/lifecycle.h"
#include "transport/liveness.h"
#include "transport/loss.h"
#include "transport/mtu.h"
#include "transport/query.h"
#include "transport/shortcut.h"
#include "transport/validation.h"

#define TIMERS_PER_RUN 256

/* Later probes are small pings: a peer that is merely descheduled has all our data already. */
#define PROBES_WITH_DATA 2

static void probe(struct tern_active_conn *active)
{
	uint64_t now_ns = active->transport->now_ns;
	bool data_suffices = false;

	if (tern_conn_connected(active->conn) && active->retry.probes &&
	    now_ns - active->liveness.silent_since_ns >
		    tern_retry_longest_ns(active->transport) / 2) {
		tern_for_each_path(path, active)
			tern_fallback_on_silence(path, now_ns);
	}
	if (active->conn->state == TERN_CONN_CONNECTED) {
		if (active->stall.peer_stalled)
			tern_loss_probe_stall(active);
		else if (active->retry.probes < PROBES_WITH_DATA && !active->liveness.port_closed &&
			 tern_retry_within_share(active))
			data_suffices = tern_loss_probe_tail(active, active->multipath.best);
	}
	if (active->conn->state != TERN_CONN_CLOSING)
		tern_failover_search(active);
	if (tern_query_joins_probe(active))
		tern_schedule_control(active, TERN_PENDING_QUERY);
	tern_retry_set_back_off(active, (uint64_t)active->retry.probes + 1);
	tern_retry_probe(active, data_suffices ? 0 : TERN_PENDING_PROBE);
}

/* Probes the peer if it is time to, and returns when to look again. */
static uint64_t probe_when_due(struct tern_active_conn *active)
{
	uint64_t read_until_ns = active->transport->backlog.read_until_ns;
	uint64_t due_ns = tern_retry_due_ns(active);

	if (due_ns > read_until_ns)
		return due_ns;
	due_ns = tern_retry_turn_ns(active);
	/* Other peers may answer before our turn, so look again after an eighth of the wait. */
	if (due_ns > read_until_ns)
		return tern_min(due_ns, read_until_ns + (due_ns - active->retry.probe_from_ns) / 8);
	probe(active);
	return tern_retry_due_ns(active);
}

/* Loses the connection if the peer has been silent too long. Returns when to look again. */
static uint64_t check_silence(struct tern_active_conn *active)
{
	struct tern_liveness_verdict verdict = tern_liveness_judge(active);

	if (verdict.kind != TERN_CAUSE_NONE)
		tern_lifecycle_lose(active, verdict.kind, verdict.detail, TERN_MOVE_NONE);
	return verdict.due_ns;
}

static bool awaits_peer(const struct tern_active_conn *active)
{
	return active->conn->state == TERN_CONN_CONNECTED
		       ? !tern_active_quiet(active)
		       : active->conn->state != TERN_CONN_UNCONNECTED;
}

/* These act on the deadlines that have passed, and return the earliest of the others. */
static uint64_t run_path_deadlines(struct tern_active_conn *active, struct tern_path *path)
{
	uint64_t now_ns = active->transport->now_ns;
	uint64_t due_ns = tern_mtu_on_timer(active, path);

	tern_fallback_expire(path, now_ns);
	if (path->loss.reorder_due_ns <= active->transport->backlog.read_until_ns)
		tern_loss_detect(active, path);
	if (path->pacer.until_ns > now_ns)
		due_ns = tern_min(due_ns, path->pacer.until_ns);
	else if (tern_active_has_queued(active) || !tern_list_empty(&active->sent.lost))
		tern_schedule_send(active);
	return tern_min(due_ns, path->loss.reorder_due_ns);
}

static uint64_t run_deadlines(struct tern_active_conn *active)
{
	uint64_t due_ns = active->multipath.set ? tern_validation_on_timer(active) : TERN_NEVER;

	if (active->ack.due_ns <= active->transport->now_ns)
		tern_ack_on_timer(active);
	tern_for_each_path(path, active)
		due_ns = tern_min(due_ns, run_path_deadlines(active, path));
	return tern_min(due_ns, active->ack.due_ns);
}

/* What a shortcut has heard counts against the peer's silence. */
static void check_shortcut(struct tern_active_conn *active, struct tern_shortcut *shortcut)
{
	struct tern_shortcut_news news =
		shortcut->ops->check(shortcut, &active->conn->channel, active->transport->now_ns);

	tern_liveness_heard_at(active, news.heard_ns);
	/* As for data, a new wait starts the timeout, unless a probe has met only silence. */
	if (!active->retry.probes ||
	    active->retry.probe_from_ns <= active->liveness.silent_since_ns)
		tern_liveness_heard_at(active, news.asked_ns);
	if (news.failure != TERN_CAUSE_NONE)
		tern_lifecycle_lose(active, news.failure, 0, TERN_MOVE_NONE);
}

static void fire(struct tern_active_conn *active)
{
	struct tern_transport *transport = active->transport;
	uint64_t now_ns = transport->now_ns, read_until_ns = transport->backlog.read_until_ns;
	uint64_t due_ns = TERN_NEVER, failover_due_ns = TERN_NEVER;

	tern_audit(active);
	if (tern_shortcut_of(active))
		check_shortcut(active, tern_shortcut_of(active));
	if (awaits_peer(active))
		due_ns = check_silence(active);
	if (transport->closing)
		due_ns = tern_min(due_ns, tern_close_step(active));
	if (active->conn->state == TERN_CONN_UNCONNECTED) {
		tern_lifecycle_deactivate(active);
		return;
	}
	/* Waiting for a path does not keep a connection active. */
	if (active->multipath.set && active->conn->state != TERN_CONN_CLOSING)
		failover_due_ns = tern_failover_on_timer(active);
	if (tern_conn_connected(active->conn))
		due_ns = tern_min(due_ns, run_deadlines(active));

	if (awaits_peer(active)) {
		due_ns = tern_min(due_ns, probe_when_due(active));
	} else {
		uint64_t keep_ns = tern_lifecycle_keep_active_ns(transport, active->conn);

		tern_retry_not_overdue(active);
		if (due_ns == TERN_NEVER && !active->schedule.pending &&
		    tern_list_empty(&active->reset.link) &&
		    read_until_ns >= active->liveness.silent_since_ns + keep_ns) {
			transport->upcalls->idle(&active->channel);
			if (tern_active_quiet(active)) {
				tern_lifecycle_deactivate(active);
				return;
			}
			tern_liveness_expect_answer(active);
		}
		due_ns = tern_min(due_ns, now_ns + keep_ns);
	}
	tern_schedule_rearm(active, tern_max(tern_min(due_ns, failover_due_ns), read_until_ns + 1));
}

void tern_timer_run(struct tern_transport *transport)
{
	struct tern_heap *timers = &transport->timers;
	uint64_t read_until_ns = transport->backlog.read_until_ns;

	for (int i = 0; i < TIMERS_PER_RUN && tern_heap_due_ns(timers) <= read_until_ns; i++)
		fire(tern_container_of(timers->nodes[0], struct tern_active_conn, schedule.timer));
}
