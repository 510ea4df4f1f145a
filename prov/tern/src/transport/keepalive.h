/*
 * Pinging idle peers, so that a stateful firewall or a NAT remembers the flow. A ping that goes
 * unanswered means nothing, and pings do not keep a connection from being retired.
 */
#pragma once
#include "transport/schedule.h"

/* For a connection that is new, or has moved. likely: there may well be a firewall or a NAT. */
static inline void tern_keepalive_start(struct tern_transport *transport, struct tern_conn *conn,
					bool likely)
{
	const struct tern_transport_config *config = &transport->config;

	conn->kept_alive =
		config->keepalive_ns && (likely || config->keepalive_to_all) &&
		!tern_link_same_host(config->link, &config->link->name, &conn->path_info.dest.addr);
	transport->keepalive_needed |= conn->kept_alive;
	if (!conn->kept_alive || transport->keepalive_due_ns != TERN_NEVER)
		return;
	transport->keepalive_due_ns = transport->now_ns + config->keepalive_ns;
	tern_schedule_housekeeping(transport, transport->keepalive_due_ns);
}

/* Changes with any traffic but pings. */
static inline uint32_t tern_keepalive_mark(const struct tern_conn *conn)
{
	return (uint32_t)(conn->local_id >> TERN_SLOT_BITS) + conn->tx_seq + conn->rx_seq +
	       conn->retire_attempt;
}

static inline bool tern_keepalive_saw_only_pings(const struct tern_active_conn *active)
{
	return active->keepalive.first_mark == tern_keepalive_mark(active->conn);
}

/* Whether the connection has been active for nothing but keep-alives. */
static inline bool tern_keepalive_only(const struct tern_active_conn *active)
{
	return active->conn->kept_alive && !active->conn->on_shortcut &&
	       tern_keepalive_saw_only_pings(active);
}
