/* Telling a stranger that there is no connection, and being told: refusals, resets and ICMP. */
#pragma once
#include "transport/arrival.h"

/*
 * Replies are rate-limited, and no larger than what they answer. name may be NULL. port is the
 * number in the packet's label.
 */
void tern_reset_send(struct tern_transport *transport, const struct tern_arrival *arrival,
		     const struct tern_name *name, uint8_t port);
void tern_reset_refuse(struct tern_transport *transport, const struct tern_arrival *arrival,
		       const struct tern_name *name, enum tern_cause_kind why);
void tern_reset_reply(struct tern_transport *transport, const struct tern_arrival *arrival,
		      const struct tern_name *name, uint8_t port, uint8_t type, uint8_t *packet,
		      size_t len, const struct tern_auth_context *proof);

/*
 * Our request has had an answer that rules a connection out, but that anyone could have sent. If we
 * encrypt, the attempt ends only once such answers have kept coming for a while.
 */
void tern_reset_refused(struct tern_active_conn *active, enum tern_cause_kind kind,
			uint32_t detail);

/* The peer has lost the connection. It ends once earlier datagrams have been read. */
void tern_reset_believe(struct tern_transport *transport, struct tern_conn *conn,
			const struct tern_reset *reset);

/* False if the packet is malformed. */
bool tern_reset_on_reset(struct tern_transport *transport, const struct tern_arrival *arrival);
bool tern_reset_on_refusal(struct tern_transport *transport, const struct tern_arrival *arrival);
void tern_reset_on_port_closed(struct tern_transport *transport, const struct tern_rx *rx);

/* After each batch: ends connections that were reset, once earlier datagrams have been read. */
void tern_reset_apply_pending(struct tern_transport *transport, const struct tern_rx_batch *batch);

/* Ends a connection whose peer has made a new one. */
void tern_reset_replaced(struct tern_active_conn *active, uint64_t incarnation,
			 uint64_t born_by_ns);

/* A time by which an endpoint that has just told us its age surely existed. */
static inline uint64_t tern_reset_born_by_ns(const struct tern_transport *transport,
					     uint64_t age_ns)
{
	/* Its clock may run fast: NTP slews by at most 1 in 2,000. */
	return tern_excess(transport->now_ns, age_ns - age_ns / 512);
}
