#include "transport/send.h"

#include "transport/ack.h"
#include "transport/audit.h"
#include "transport/fragment.h"
#include "transport/handshake.h"
#include "transport/liveness.h"
#include "transport/mtu.h"
#include "transport/output.h"
#include "transport/pacer.h"
#include "transport/pack.h"
#include "transport/query.h"
#include "transport/sent.h"
#include "transport/spread.h"

/* One turn's worth: enough to amortise a poll, little enough to keep other peers served. */
#define TURN_PKTS 340

/* We ask for about four acks a window, and at least one in this many packets. */
#define ACK_EVERY_PKTS_MAX 256

#define FRAGMENT_RESENDS_UNPACED 16
#define FRAGMENT_PAUSE_NS (100 * TERN_US)

static bool send_probe(struct tern_active_conn *active, struct tern_path *path)
{
	switch (active->conn->state) {
	case TERN_CONN_CONNECTING:
		return tern_handshake_send_request(active);
	case TERN_CONN_RETIRING:
		return tern_ack_send(active, path, TERN_PKT_RETIRE, 0, active->conn->retire_attempt,
				     0);
	case TERN_CONN_CLOSING:
		return tern_ack_send(active, path, TERN_PKT_GOODBYE, 0, 0, 0);
	default:
		return tern_ack_send(active, path, TERN_PKT_ACK, TERN_HDR_ACK_NOW, 0, 0);
	}
}

/* Once the best path has let a few go unanswered, probes take every path. */
static bool send_probes(struct tern_active_conn *active,
			bool (*send)(struct tern_active_conn *active, struct tern_path *path))
{
	struct tern_path *best = active->multipath.best;
	bool sent = false;

	if (tern_unlikely(tern_active_has_paths(active)) && active->retry.probes > 2) {
		tern_for_each_path(path, active)
			if (path != best && path->multipath.wanted &&
			    tern_path_validated(active, path))
				sent |= send(active, path);
	}
	return send(active, best) || sent;
}

static bool send_size_probes(struct tern_active_conn *active)
{
	tern_for_each_path(path, active) {
		if (path->mtu.unsent &&
		    !tern_ack_send(active, path, TERN_PKT_ACK, TERN_HDR_ACK_NOW | TERN_HDR_PROBE, 0,
				   path->mtu.size) &&
		    path == active->multipath.best)
			return false;
		tern_mtu_on_probe_sent(path);
	}
	return true;
}

static bool send_control(struct tern_active_conn *active, uint8_t what)
{
	switch (what) {
	case TERN_PENDING_CONFIRM:
		return tern_handshake_send_confirm(active, active->multipath.best);
	case TERN_PENDING_PROBE:
		return send_probes(active, send_probe);
	case TERN_PENDING_QUERY:
		return send_probes(active, tern_query_send);
	case TERN_PENDING_SIZE_PROBE:
		return send_size_probes(active);
	default:
		return tern_ack_send_owed(active);
	}
}

/* Sends those of the kinds in mask that are pending. False if the link is full. */
static bool send_pending(struct tern_active_conn *active, uint8_t mask)
{
	/* The ack goes first: a size probe would replace it, and is likely to be lost. */
	static const uint8_t in_order[] = { TERN_PENDING_CONFIRM, TERN_PENDING_PROBE,
					    TERN_PENDING_ACK, TERN_PENDING_SIZE_PROBE,
					    TERN_PENDING_QUERY };

	for (size_t i = 0; i < TERN_COUNT_OF(in_order) && (active->schedule.pending & mask); i++) {
		if (!(active->schedule.pending & mask & in_order[i]))
			continue;
		if (!send_control(active, in_order[i]))
			return false;
		tern_schedule_cancel(active, in_order[i]);
	}
	return true;
}

static uint32_t window_pkts(const struct tern_active_conn *active, const struct tern_path *path)
{
	uint32_t advertised =
		active->loss.advertised_bytes / (path->info->mtu * active->multipath.usable) +
		path->congestion.path_pkts;

	return tern_max(tern_min((uint32_t)path->congestion.window, advertised), 1);
}

static bool has_new_data(const struct tern_active_conn *active)
{
	const struct tern_packet *oldest = active->sent.oldest;

	return tern_pack_sendable(active) &&
	       (!oldest || active->conn->tx_seq - oldest->seq < TERN_SPAN_PKTS);
}

static bool has_data(const struct tern_active_conn *active)
{
	return !tern_list_empty(&active->sent.lost) || has_new_data(active);
}

static bool fits(const struct tern_active_conn *active, const struct tern_path *path,
		 const struct tern_packet *packet)
{
	return tern_conn_overhead(active->conn) + packet->body_len <= path->info->mtu;
}

static uint16_t resend_flag(const struct tern_packet *packet)
{
	return packet->as_probe ? TERN_HDR_PROBE : TERN_HDR_RESEND;
}

/* The next packet for a batch, with its flags; NULL if there is none that fits, or no memory. */
static struct tern_packet *next_packet(struct tern_active_conn *active,
				       const struct tern_path *path, uint32_t room, uint16_t *flags)
{
	struct tern_packet *packet = tern_sent_first_lost(active);

	*flags = 0;
	if (tern_likely(!packet))
		return has_new_data(active) ? tern_sent_add(active, room) : NULL;
	if (!fits(active, path, packet) || tern_mtu_suspects(active, packet))
		return NULL;
	*flags = resend_flag(packet);
	tern_sent_take_lost(active, packet);
	return packet;
}

/* Whether all that is queued can leave with no ack. Its last packet will then draw one. */
static bool ends_within_window(const struct tern_active_conn *active, const struct tern_path *path,
			       uint32_t window)
{
	uint32_t payload = path->info->mtu - tern_conn_overhead(active->conn) - TERN_BULK_HEAD_SIZE;

	return !active->send.posting &&
	       active->pack.queued_bytes <=
		       (uint64_t)(window - path->sent.in_flight_pkts) * payload;
}

/* What the last packet of a batch says about acking. */
static uint16_t ack_request_flags(struct tern_active_conn *active, struct tern_path *path,
				  uint32_t count, uint32_t window)
{
	path->send.unsolicited_pkts =
		tern_min(path->send.unsolicited_pkts + count, path->sent.in_flight_pkts);
	if (!has_data(active) && path->sent.in_flight_pkts < window)
		return 0;
	if (path->sent.in_flight_pkts < window &&
	    (path->send.unsolicited_pkts < tern_min(window / 4, ACK_EVERY_PKTS_MAX) ||
	     ends_within_window(active, path, window)))
		return TERN_HDR_MORE;
	path->send.unsolicited_pkts = 0;
	return TERN_HDR_ACK_NOW;
}

/* A batch being built. Its latest packet is finished once we know whether another follows. */
struct building {
	struct tern_output output;
	uint32_t full_len;	   /* of a body that fills a datagram */
	uint8_t *last;		   /* where the latest packet starts */
	uint32_t len;		   /* of its body */
	struct tern_header header; /* its own */
};

/* Finishes the latest packet and moves past it. All but a batch's last are padded to one size. */
static inline void finish_and_advance(struct building *batch)
{
	if (batch->len < batch->full_len)
		memset(tern_output_body(&batch->output, batch->last) + batch->len,
		       TERN_FRAME_PADDING, batch->full_len - batch->len);
	tern_output_finish(&batch->output, batch->last, TERN_PKT_DATA, &batch->header,
			   batch->full_len);
	batch->last += batch->output.room.stride;
}

/* Works on copies, which the compiler knows that writing the packets cannot change. */
static void write_followers(struct building *batch, const struct tern_packet *leader)
{
	struct tern_packet packet = *leader;
	struct building run = *batch;

	while (packet.followers) {
		finish_and_advance(&run);
		tern_run_advance(&packet, 1);
		run.header.seq = packet.seq;
		run.header.stamp = packet.stamp;
		tern_pack_write_bulk(&packet, tern_output_body(&run.output, run.last));
	}
	*batch = run;
}

/* Sends up to limit packets at once. Returns how many: 0 if the link is full or memory is short. */
static uint32_t send_batch(struct tern_active_conn *active, struct tern_path *path, uint32_t limit,
			   uint32_t window)
{
	struct tern_packet *resend = tern_sent_first_lost(active), *packet;
	struct building batch;
	uint16_t ack_flags, flags;
	uint32_t count = 0, last_len;

	if (!tern_output_reserve(&batch.output, active, path, path->info->mtu))
		return 0;
	batch.len = batch.full_len = batch.output.size - tern_conn_overhead(active->conn);
	batch.last = batch.output.room.buf;
	limit = tern_min(limit, batch.output.room.count);
	tern_ack_fill(active, path, &batch.header);
	ack_flags = batch.header.flags;
	while (count < limit && (packet = next_packet(active, path, batch.full_len, &flags))) {
		if (count++)
			finish_and_advance(&batch);
		batch.len = tern_pack_write(packet, tern_output_body(&batch.output, batch.last));
		batch.header.flags = ack_flags | flags | TERN_HDR_MORE |
				     (packet->records ? TERN_HDR_RECORDS : 0);
		batch.header.seq = packet->seq;
		batch.header.order = packet->order;
		batch.header.stamp = tern_output_stamp(path, active->transport->now_ns);
		tern_sent_transmit(active, path, packet);
		if (batch.len == batch.full_len && !packet->records && !flags) {
			count += tern_run_extend(active, packet, limit - count);
			write_followers(&batch, packet);
		}
	}
	if (!count)
		return 0;
	if (tern_unlikely(resend) && count > 1)
		tern_sent_note_batched(resend);
	batch.header.flags &= ~TERN_HDR_MORE;
	batch.header.flags |= ack_request_flags(active, path, count, window);
	last_len = tern_output_finish(&batch.output, batch.last, TERN_PKT_DATA, &batch.header,
				      batch.len);
	tern_output_send(&batch.output, active, &path->info->dest, count, last_len);
	return count;
}

/* As send_batch, but a lost packet that no longer fits the path goes in fragments. */
static uint32_t send_some(struct tern_active_conn *active, struct tern_path *path, uint32_t limit,
			  uint32_t window)
{
	struct tern_packet *lost = tern_sent_first_lost(active);

	if (tern_unlikely(lost))
		tern_mtu_on_resend(active, path, lost);
	if (tern_likely(!lost) || fits(active, path, lost))
		return send_batch(active, path, limit, window);
	if (!tern_fragment_send(active, path, lost, resend_flag(lost) | TERN_HDR_ACK_NOW))
		return 0;
	tern_sent_take_lost(active, lost);
	tern_sent_transmit(active, path, lost);
	/* Fragments count as one packet, so their bursts could keep a policer's bucket empty. */
	if (lost->resends > FRAGMENT_RESENDS_UNPACED)
		tern_pacer_pause_until(
			path, active->transport->now_ns +
				      (FRAGMENT_PAUSE_NS
				       << tern_min(lost->resends - FRAGMENT_RESENDS_UNPACED, 8)));
	return 1;
}

/* How many packets the window and the pacing allow now. */
static uint32_t allowance(struct tern_active_conn *active, struct tern_path *path, uint32_t window)
{
	uint32_t room = tern_excess(window, path->sent.in_flight_pkts);

	if (tern_unlikely(path->pacer.until_ns > active->transport->now_ns)) {
		tern_schedule_timer(active, path->pacer.until_ns);
		room = 0;
	}
	room = tern_min(room, tern_congestion_burst_pkts(&path->congestion, &path->info->rtt));
	return room ? room : active->sent.probe_allowed;
}

static void after_sending(struct tern_active_conn *active, struct tern_path *path, uint32_t count)
{
	uint64_t gap_ns = tern_congestion_gap_ns(&path->congestion);

	tern_output_expect_echo(path);
	tern_ack_on_data_sent(active, path);
	/* A batch takes long to leave, and its probe must not count that time. */
	if (count > 1)
		tern_transport_clock(active->transport);
	/* Steady sends must not put off the probes of a closed port, or of a long silence. */
	if (tern_likely(!active->liveness.port_closed &&
			active->transport->now_ns - active->liveness.silent_since_ns <
				TERN_PROBE_MAX_NS))
		tern_retry_restart(active);
	/* Only a sender with more to send is paced: a lone message never waits. */
	if (tern_unlikely(gap_ns) && (has_data(active) || path->sent.in_flight_pkts > count))
		tern_pacer_on_sent(path, count * gap_ns, active->transport->now_ns);
	tern_congestion_on_sent(&path->congestion, path->sent.in_flight_pkts);
}

enum turn {
	TURN_DONE,
	TURN_UNFINISHED,
	TURN_BLOCKED
};

static enum turn send_data(struct tern_active_conn *active, struct tern_path *path)
{
	if (tern_unlikely(path->info->mtu < path->info->mtu_limit) &&
	    active->pack.queued_bytes > path->info->mtu)
		tern_mtu_search(active, path);
	for (uint32_t sent = 0; has_data(active);) {
		uint32_t window = window_pkts(active, path);
		uint32_t count = allowance(active, path, window);

		if (!count)
			break;
		if (sent >= TURN_PKTS ||
		    (active->send.posting && active->pack.queued_bytes < TERN_BATCH_BYTES &&
		     tern_list_empty(&active->sent.lost)))
			return TURN_UNFINISHED;
		count = send_some(active, path, count, window);
		if (!count)
			return TURN_BLOCKED;
		after_sending(active, path, count);
		sent += count;
	}
	return TURN_DONE;
}

/* What the best path could not take spills over to the others. turn is how the best fared. */
static enum turn spill(struct tern_active_conn *active, enum turn turn)
{
	tern_for_each_path(path, active) {
		enum turn its_turn;

		if (path == active->multipath.best || !path->multipath.usable || !has_data(active))
			continue;
		its_turn = send_data(active, path);
		if (its_turn == TURN_UNFINISHED)
			return its_turn;
		if (its_turn == TURN_BLOCKED)
			turn = its_turn;
	}
	if (!has_data(active))
		return TURN_DONE;
	if (turn == TURN_DONE)
		tern_spread_on_held_back(active);
	return turn;
}

static enum turn send_on_paths(struct tern_active_conn *active)
{
	enum turn turn;

	if (!has_data(active))
		return TURN_DONE;
	if (!active->sent.oldest && !active->retry.probes)
		tern_liveness_expect_answer(active);
	if (tern_unlikely(!tern_path_validated(active, active->multipath.best)))
		return TURN_DONE;
	turn = send_data(active, active->multipath.best);
	return turn != TURN_UNFINISHED && has_data(active) ? spill(active, turn) : turn;
}

static enum turn take_turn(struct tern_active_conn *active)
{
	/* A plain ack waits to see whether data will carry it; all other control goes first. */
	uint8_t first = tern_ack_needs_control(active, active->multipath.best)
				? TERN_PENDING_ALL
				: TERN_PENDING_CONFIRM | TERN_PENDING_PROBE;
	enum turn turn = TURN_DONE;

	if (active->schedule.pending && !send_pending(active, first))
		return TURN_BLOCKED;
	if (tern_likely(active->conn->state == TERN_CONN_CONNECTED))
		turn = send_on_paths(active);
	return active->schedule.pending && !send_pending(active, TERN_PENDING_ALL) ? TURN_BLOCKED
										   : turn;
}

bool tern_send_turn(struct tern_active_conn *active, bool posting)
{
	enum turn turn;

	tern_transport_clock(active->transport);
	active->send.held_posts = 0;
	active->send.posting = posting;
	turn = take_turn(active);
	tern_audit(active);
	tern_schedule_end_turn(active, turn != TURN_DONE);
	return turn != TURN_BLOCKED;
}
