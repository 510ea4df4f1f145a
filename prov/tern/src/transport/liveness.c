#include "transport/liveness.h"

#include "transport/sent.h"
#include "transport/stall.h"

/* A peer that answers pings, but never gets a packet sent this often, is as good as silent. */
#define RESENDS_OF_A_DEAD_PATH 48

/* A firewall that reloads its rules says "port closed" too, so it must last this long. */
#define PORT_CLOSED_GRACE_NS TERN_SECOND

/* How long a deadlocked peer has to find memory elsewhere. */
#define DEADLOCK_NS (2 * TERN_SECOND)

void tern_liveness_ask(struct tern_active_conn *active)
{
	tern_liveness_expect_answer(active);
	tern_retry_probe(active, TERN_PENDING_PROBE);
}

void tern_liveness_check(struct tern_active_conn *active)
{
	if (active->conn->state != TERN_CONN_CONNECTED || !tern_active_quiet(active))
		return;
	active->liveness.checking_alive = true;
	tern_transport_clock(active->transport);
	tern_liveness_ask(active);
}

void tern_liveness_on_port_closed(struct tern_active_conn *active)
{
	bool connecting = active->conn->state == TERN_CONN_CONNECTING;

	active->liveness.port_reported = true;
	/* Anyone can forge the report, so with encryption it only names the cause of a timeout. */
	if (connecting ? active->transport->ciphers : active->conn->encrypted)
		return;
	/* The server may not have started yet, so the attempt goes on. */
	if (connecting)
		active->liveness.port_closed = true;
	if (active->liveness.port_closed)
		return;
	if (tern_active_quiet(active))
		tern_liveness_expect_answer(active);
	active->liveness.port_closed = active->liveness.checking_alive = true;
	active->liveness.port_closed_ns = active->transport->now_ns;
	tern_retry_restart(active);
}

/* Whether a probe that left after the grace for a closed port has gone unanswered as well. */
static bool port_stays_closed(const struct tern_active_conn *active)
{
	return active->liveness.port_closed && tern_conn_connected(active->conn) &&
	       active->retry.probe_from_ns >=
		       active->liveness.port_closed_ns + PORT_CLOSED_GRACE_NS &&
	       tern_retry_due_ns(active) <= active->transport->backlog.read_until_ns;
}

static enum tern_cause_kind cause_of_silence(const struct tern_active_conn *active)
{
	if (active->stall.peer_stalled &&
	    active->liveness.silent_since_ns >
		    active->sent.no_progress_since_ns +
			    active->transport->config.peer_timeout_ns / 2)
		return TERN_CAUSE_PEER_OUT_OF_ROOM;
	if (!active->liveness.port_reported)
		return TERN_CAUSE_TIMED_OUT;
	return tern_conn_connected(active->conn) ? TERN_CAUSE_PORT_CLOSED
						 : TERN_CAUSE_NEVER_LISTENED;
}

static struct tern_liveness_verdict dead(enum tern_cause_kind kind, uint64_t silent_ns)
{
	return (struct tern_liveness_verdict){ kind, tern_min(silent_ns / TERN_MS, UINT32_MAX),
					       TERN_NEVER };
}

struct tern_liveness_verdict tern_liveness_judge(struct tern_active_conn *active)
{
	const struct tern_transport *transport = active->transport;
	const struct tern_packet *oldest = active->sent.oldest;
	uint64_t read_until_ns = transport->backlog.read_until_ns;
	uint64_t timeout_ns = transport->config.peer_timeout_ns;
	uint64_t late_ns = transport->now_ns - active->schedule.timer.due_ns;
	uint64_t since_ns;

	if (tern_unlikely(port_stays_closed(active)))
		return dead(TERN_CAUSE_PORT_CLOSED, 0);
	if (tern_unlikely(tern_stall_deadlocked(active)) &&
	    active->liveness.silent_since_ns > active->sent.no_progress_since_ns + DEADLOCK_NS)
		return dead(TERN_CAUSE_PEER_OUT_OF_ROOM, 0);
	if (!timeout_ns)
		return (struct tern_liveness_verdict){ .due_ns = TERN_NEVER };
	/* This process was stopped, so restart the timeout. Once only, or it might never expire. */
	if (late_ns > timeout_ns / 4 && !active->liveness.restarted) {
		active->liveness.silent_since_ns = transport->now_ns;
		if (active->stall.peer_stalled)
			tern_sent_note_progress(active);
		active->liveness.restarted = true;
	}
	since_ns = active->liveness.silent_since_ns;
	if (active->stall.peer_stalled || (oldest && oldest->resends >= RESENDS_OF_A_DEAD_PATH))
		since_ns = tern_min(since_ns, active->sent.no_progress_since_ns);
	if (tern_excess(read_until_ns, since_ns) < timeout_ns)
		return (struct tern_liveness_verdict){ .due_ns = since_ns + timeout_ns };
	return dead(cause_of_silence(active), read_until_ns - since_ns);
}
