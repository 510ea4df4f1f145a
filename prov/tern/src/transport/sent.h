/*
 * The packets that have been sent and not yet acknowledged, and their moves between states. A
 * packet belongs to the connection, and is in flight on one path.
 *
 * Most packets of a long payload differ from the one before only in their numbers, and arrive. One
 * descriptor stands for such a run while it is in flight, which saves a cache miss for each packet
 * sent and another for each acked. The followers' descriptors are reserved in the pool, so that
 * repairing a loss never needs memory.
 */
#pragma once
#include "transport/state.h"

static inline struct tern_packet *tern_packet_of(const struct tern_list *link)
{
	return tern_container_of(link, struct tern_packet, link);
}

/* The next packet to resend, or NULL. */
static inline struct tern_packet *tern_sent_first_lost(const struct tern_active_conn *active)
{
	return tern_likely(tern_list_empty(&active->sent.lost))
		       ? NULL
		       : tern_packet_of(active->sent.lost.next);
}

/* Numbers a new packet, with a body of at most room bytes from the queues. NULL without memory. */
struct tern_packet *tern_sent_add(struct tern_active_conn *active, size_t room);

/* Takes a packet off the lost list, to be resent. */
void tern_sent_take_lost(struct tern_active_conn *active, struct tern_packet *packet);

/* The resend led a batch, so its fate shows whether the path carries batches. */
static inline void tern_sent_note_batched(struct tern_packet *packet)
{
	packet->resent_in_batch = true;
}

/* Puts a new or resent packet in flight, under the path's latest stamp. */
static inline void tern_sent_transmit(struct tern_active_conn *active, struct tern_path *path,
				      struct tern_packet *packet)
{
	packet->stamp = path->output.last_stamp;
	packet->state = TERN_PACKET_IN_FLIGHT;
	packet->path = path->index;
	tern_list_append(&path->sent.in_flight, &packet->link);
	path->sent.in_flight_pkts++;
	active->sent.probe_allowed = false;
}

/* Frees the packets before ack, and settles their items. Returns how many were newly acked. */
uint32_t tern_sent_ack_until(struct tern_active_conn *active, uint32_t ack);

/* A selective ack. Returns 1 if the packet was not known to have arrived. */
uint32_t tern_sent_mark_arrived(struct tern_active_conn *active, struct tern_packet *packet);

/* Queues a packet to be resent. A probe goes first, and ignores the window. */
void tern_sent_mark_lost(struct tern_active_conn *active, struct tern_packet *packet,
			 bool as_probe);

/* Queues all that is in flight on a path to be resent. */
void tern_sent_evacuate(struct tern_active_conn *active, struct tern_path *path);

enum tern_resend {
	TERN_RESEND_FIRST,
	TERN_RESEND_LAST,
	TERN_RESEND_AFTER_STALL,
};

/* Changes when a lost packet is resent. */
void tern_sent_requeue(struct tern_active_conn *active, struct tern_packet *packet,
		       enum tern_resend when);

/* Restarts the no-progress timeout. */
static inline void tern_sent_note_progress(struct tern_active_conn *active)
{
	active->sent.no_progress_since_ns = active->transport->now_ns;
}

/* Frees every packet, and leaves the tx items untouched. */
void tern_sent_clear(struct tern_active_conn *active);

/*
 * leader is the newest packet, just put in flight and full of payload alone. Gives it up to limit
 * followers, all in flight, and returns how many. The caller writes them.
 */
uint32_t tern_run_extend(struct tern_active_conn *active, struct tern_packet *leader,
			 uint32_t limit);

/* Makes packet describe the one that comes count later in its run. */
static inline void tern_run_advance(struct tern_packet *packet, uint32_t count)
{
	packet->seq += count;
	packet->stamp += count;
	packet->bulk_offset += (uint64_t)count * packet->bulk_len;
	packet->followers -= count;
}

/* Gives each follower a descriptor of its own. */
void tern_run_unfold(struct tern_active_conn *active, struct tern_packet *leader);
