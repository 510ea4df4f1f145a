#include "transport/ack.h"

#include "transport/fallback.h"
#include "transport/output.h"
#include "transport/schedule.h"

/* Stamps wrap, so after this long a new one replaces the echo whichever seems later. */
#define ECHO_COMPARABLE_NS (10 * TERN_SECOND)

/* An older echo is left out, before its stamp could pass for a recent one. */
#define ECHO_LIFE_NS (100 * TERN_SECOND)

/* Longer than a sender that is clocked by acks leaves between its bursts on a short path. */
#define PAUSE_NS (500 * TERN_US)

/* After data has come by two paths, gaps count as normal for this long. */
#define SPRAYED_NS (20 * TERN_MS)

/* After an exchange has been held up by our ack, data that crosses ours is acked at once. */
#define CROSSED_NS (20 * TERN_MS)

static void count(uint16_t *counter)
{
	*counter += *counter < UINT16_MAX;
}

/*
 * A burst that follows a pause may have found the path's queue empty, but its last packet has
 * waited behind its first. So until our next ack, each packet counts as having come as quickly as
 * that one.
 */
static void note_echo(struct tern_echo *echo, uint32_t stamp, uint64_t arrived_ns)
{
	uint32_t transit_ticks = (uint32_t)(arrived_ns >> TERN_STAMP_SHIFT) - stamp;
	int32_t slower_ticks;

	if (!echo->after_pause && arrived_ns > echo->arrived_ns + PAUSE_NS) {
		echo->after_pause = true;
		echo->first_transit_ticks = transit_ticks;
	}
	slower_ticks = (int32_t)(transit_ticks - echo->first_transit_ticks);
	echo->stamp = stamp;
	echo->delay_from_ns = echo->arrived_ns = arrived_ns;
	if (echo->after_pause && slower_ticks > 0)
		echo->delay_from_ns =
			tern_excess(arrived_ns, (uint64_t)slower_ticks << TERN_STAMP_SHIFT);
}

static void note_arrival(struct tern_active_conn *active, struct tern_path *path,
			 const struct tern_header *header, const struct tern_rx *rx)
{
	struct tern_echo *echo = &path->ack.echo;
	uint64_t now_ns = active->transport->now_ns;

	path->ack.owed = true;
	if (tern_unlikely(rx->flags & TERN_RX_CONGESTED))
		count(&path->ack.counts.marked_pkts);
	if (echo->valid && !tern_seq_before(echo->stamp, header->stamp) &&
	    now_ns - echo->delay_from_ns < ECHO_COMPARABLE_NS)
		return;
	echo->valid = true;
	echo->wait_unknown = active->transport->waits_unknown;
	note_echo(echo, header->stamp, tern_excess(now_ns, rx->waited_ns));
}

static void ack_within(struct tern_active_conn *active, uint64_t delay_ns)
{
	uint64_t due_ns = active->transport->now_ns + delay_ns;

	if (due_ns < active->ack.due_ns) {
		active->ack.due_ns = due_ns;
		tern_schedule_timer(active, due_ns);
		if (tern_list_empty(&active->ack.link))
			tern_list_append(&active->transport->delayed_acks, &active->ack.link);
	}
}

/*
 * Whether a reply is likely to carry the ack. In an exchange each side waits for its own send to
 * complete before it sends again, so both would wait for the other's ack.
 */
static bool expects_reply(const struct tern_active_conn *active)
{
	return active->ack.answers_promptly && !active->sequence.ranges.count &&
	       !(active->sent.oldest && active->transport->now_ns < active->ack.crossed_until_ns);
}

void tern_ack_on_data(struct tern_active_conn *active, struct tern_path *path,
		      const struct tern_header *header, const struct tern_rx *rx, bool unexpected)
{
	struct tern_transport *transport = active->transport;
	bool may_wait;

	if (tern_unlikely(path->index != active->ack.last_path)) {
		active->ack.last_path = path->index;
		active->ack.sprayed_until_ns = transport->now_ns + SPRAYED_NS;
	}
	if (tern_unlikely(unexpected) && transport->now_ns < active->ack.sprayed_until_ns)
		unexpected = header->flags & (TERN_HDR_RESEND | TERN_HDR_PROBE);
	may_wait = !unexpected && !(header->flags & TERN_HDR_ACK_NOW);
	note_arrival(active, path, header, rx);
	active->ack.data_at_ns = transport->now_ns;
	if (header->flags & (TERN_HDR_MORE | TERN_HDR_ACK_NOW)) {
		tern_share_count(&transport->share, &active->ack.share_epoch, transport->now_ns);
		active->ack.largest_len = tern_max(active->ack.largest_len, rx->len);
	}

	if (may_wait && (header->flags & TERN_HDR_MORE)) {
		ack_within(active, TERN_BURST_ACK_DELAY_NS);
	} else if (may_wait && expects_reply(active)) {
		active->ack.awaiting_reply = true;
		active->ack.crossed = active->sent.oldest;
		ack_within(active, tern_rtt_ack_delay_ns(&path->info->rtt));
	} else {
		tern_schedule_control(active, TERN_PENDING_ACK);
	}
}

void tern_ack_on_duplicate(struct tern_active_conn *active, struct tern_path *path,
			   const struct tern_header *header, const struct tern_rx *rx)
{
	note_arrival(active, path, header, rx);
	if (header->flags & TERN_HDR_RESEND)
		count(&path->ack.counts.spurious_resends);
	else if (header->flags & TERN_HDR_PROBE)
		count(&path->ack.counts.spurious_probes);
	tern_transport_drop(active->transport, TERN_DROP_DUPLICATE);
	tern_schedule_control(active, TERN_PENDING_ACK);
}

void tern_ack_on_ping(struct tern_active_conn *active, struct tern_path *path,
		      const struct tern_header *header, uint16_t size, const struct tern_rx *rx)
{
	note_arrival(active, path, header, rx);
	if (header->flags & TERN_HDR_PROBE)
		path->ack.counts.probed_size = tern_max(path->ack.counts.probed_size, size);
	tern_schedule_control(active, TERN_PENDING_ACK);
}

void tern_ack_on_challenge(struct tern_active_conn *active, struct tern_path *path,
			   const struct tern_header *header, const struct tern_rx *rx)
{
	bool owed = path->ack.owed;

	note_arrival(active, path, header, rx);
	path->ack.owed = owed;
}

void tern_ack_soon(struct tern_active_conn *active, struct tern_path *path)
{
	path->ack.owed = true;
	tern_schedule_control(active, TERN_PENDING_ACK);
}

void tern_ack_on_timer(struct tern_active_conn *active)
{
	if (active->ack.awaiting_reply)
		active->ack.answers_promptly = false;
	if (active->ack.awaiting_reply && active->ack.crossed)
		active->ack.crossed_until_ns = active->transport->now_ns + CROSSED_NS;
	active->ack.due_ns = TERN_NEVER;
	tern_schedule_control(active, TERN_PENDING_ACK);
}

void tern_ack_stop_delaying(struct tern_transport *transport)
{
	while (!tern_list_empty(&transport->delayed_acks)) {
		struct tern_active_conn *active =
			tern_container_of(tern_list_shift(&transport->delayed_acks),
					  struct tern_active_conn, ack.link);

		if (active->ack.due_ns != TERN_NEVER)
			tern_schedule_control(active, TERN_PENDING_ACK);
	}
}

/* The sender divides its share by its own datagram size, which may be below the size of a slot. */
static uint32_t capacity_bytes(const struct tern_active_conn *active, const struct tern_path *path)
{
	const struct tern_link *link = path->link;
	uint64_t datagram_size = tern_max(active->ack.largest_len, TERN_DATAGRAM_MIN);

	return link->rx_slots ? tern_min(link->rx_slots * datagram_size, link->rx_capacity_bytes)
			      : link->rx_capacity_bytes;
}

void tern_ack_fill(const struct tern_active_conn *active, const struct tern_path *path,
		   struct tern_header *header)
{
	const struct tern_transport *transport = active->transport;
	const struct tern_echo *echo = &path->ack.echo;
	uint64_t delay_us = (transport->now_ns - echo->delay_from_ns) / TERN_US;

	*header = (struct tern_header){
		.flags = (echo->valid && delay_us < ECHO_LIFE_NS / TERN_US ? TERN_HDR_ECHO : 0) |
			 (active->sequence.ranges.count ? TERN_HDR_GAPS : 0) |
			 (active->sequence.stalled ? TERN_HDR_STALLED : 0) |
			 tern_fallback_flags(path) | path->label << TERN_HDR_LABEL_SHIFT,
		.ack = active->conn->rx_seq,
		.echo = echo->stamp,
		.delay_us = echo->wait_unknown ? TERN_DELAY_UNKNOWN
					       : tern_min(delay_us, TERN_DELAY_UNKNOWN),
		.window_kib = tern_share_kib(&transport->share, capacity_bytes(active, path)),
	};
}

static void mark_acked(struct tern_active_conn *active, struct tern_path *path)
{
	path->ack.owed = path->ack.echo.after_pause = false;
	if (tern_unlikely(tern_active_has_paths(active))) {
		tern_for_each_path(other, active)
			if (other->ack.owed)
				return;
	}
	tern_schedule_cancel(active, TERN_PENDING_ACK);
	active->ack.due_ns = TERN_NEVER;
	active->ack.awaiting_reply = false;
}

void tern_ack_on_data_sent(struct tern_active_conn *active, struct tern_path *path)
{
	if (active->transport->now_ns - active->ack.data_at_ns <
	    tern_rtt_ack_delay_ns(&path->info->rtt))
		active->ack.answers_promptly = true;
	if (!tern_ack_needs_control(active, path))
		mark_acked(active, path);
}

/* A restarted peer needs our name to answer a question, if its link does not tell. */
static struct tern_name name_for(const struct tern_link *link, uint8_t type, uint16_t flags)
{
	if (type == TERN_PKT_GOODBYE || type == TERN_PKT_RETIRE || (flags & TERN_HDR_ACK_NOW))
		return (struct tern_name){ link->name.bytes, link->name_len };
	return (struct tern_name){ 0 };
}

/* Completes a header from tern_ack_fill, and sends it with the control body and a tail. */
static bool send_control(struct tern_active_conn *active, struct tern_path *path,
			 struct tern_dest *dest, uint8_t type, struct tern_header *header,
			 const struct tern_control *control, const uint8_t *tail, size_t tail_len)
{
	size_t used = tern_wire_control_size(control);
	size_t size = used + tail_len + active->conn->trailer_size;
	struct tern_output output;
	uint8_t *draft;

	if (!tern_output_reserve(&output, active, path, size))
		return false;
	header->seq = active->conn->tx_seq;
	header->stamp = tern_output_stamp(path, active->transport->now_ns);
	if (header->flags & TERN_HDR_ACK_NOW)
		tern_output_expect_echo(path);
	draft = tern_output_draft(&output, output.room.buf);
	tern_wire_put_control(draft, header->ack, control);
	if (tail)
		memcpy(draft + used, tail, tail_len);
	else
		memset(draft + used, 0, tail_len);
	tern_output_finish(&output, output.room.buf, type, header,
			   size - tern_conn_overhead(active->conn));
	tern_output_send(&output, active, dest, 1, size);
	return true;
}

bool tern_ack_send(struct tern_active_conn *active, struct tern_path *path, uint8_t type,
		   uint16_t flags, uint16_t order, uint16_t size)
{
	struct tern_control control = path->ack.counts;
	struct tern_header header;

	control.ranges = active->sequence.ranges.items;
	control.range_count = active->sequence.ranges.count;
	control.name = name_for(path->link, type, flags);
	tern_ack_fill(active, path, &header);
	header.flags = (header.flags & ~TERN_HDR_GAPS) | flags;
	header.order = order;
	if (!send_control(active, path, &path->info->dest, type, &header, &control, NULL,
			  tern_excess(size, tern_wire_control_size(&control) +
						    active->conn->trailer_size)))
		return false;
	path->ack.counts = (struct tern_control){ 0 };
	mark_acked(active, path);
	return true;
}

bool tern_ack_send_owed(struct tern_active_conn *active)
{
	struct tern_path *best = active->multipath.best;
	bool sent = false;

	tern_for_each_path(path, active) {
		if (path == best || !path->ack.owed)
			continue;
		/* One rail that is full must not hold up the others. The peer asks again. */
		path->ack.owed = false;
		sent |= tern_path_validated(active, path) &&
			tern_ack_send(active, path, TERN_PKT_ACK, 0, 0, 0);
	}
	if ((!sent || best->ack.owed) && tern_path_validated(active, best))
		return tern_ack_send(active, best, TERN_PKT_ACK, 0, 0, 0);
	mark_acked(active, best);
	return true;
}

void tern_ack_send_challenge(struct tern_active_conn *active, struct tern_path *path,
			     struct tern_dest *dest, uint8_t type,
			     const struct tern_challenge *challenge)
{
	uint16_t flags = type == TERN_PKT_CHALLENGE ? TERN_HDR_ACK_NOW : 0;
	struct tern_control control = { .name = name_for(path->link, type, flags) };
	uint8_t tail[TERN_CHALLENGE_MAX];
	struct tern_header header;

	tern_ack_fill(active, path, &header);
	header.flags |= flags;
	send_control(active, path, dest, type, &header, &control, tail,
		     tern_wire_put_challenge(tail, challenge));
}
