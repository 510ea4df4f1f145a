/*
 * Making connections. Answering a request only makes an offer, which disturbs nothing; it becomes
 * the connection when a packet comes back with its id.
 */
#pragma once
#include "transport/dispatch.h"

/* Past this many unconfirmed offers, requests are ignored and their senders retry. */
#define TERN_OFFERS_MAX 8192
/* For one address; past it, the oldest goes. */
#define TERN_PEER_OFFERS_MAX 16

/* The peer is unconnected. */
void tern_handshake_connect(struct tern_flow *flow);

/* False if the link is full. */
bool tern_handshake_send_request(struct tern_flow *flow);
bool tern_handshake_send_confirm(struct tern_flow *flow);

/* False if the packet is malformed. */
bool tern_handshake_on_request(struct tern_transport *transport,
			       const struct tern_arrival *arrival);
bool tern_handshake_on_response(struct tern_transport *transport,
				const struct tern_arrival *arrival);

/* The peer that we are connecting to with this id, or NULL. */
struct tern_conn *tern_handshake_connecting(struct tern_transport *transport, uint64_t id);

struct tern_offer *tern_handshake_find_offer(const struct tern_conn *conn, uint64_t pair_id);

/* A packet has the offer's id. With a job key, only a valid CONFIRM is accepted. */
bool tern_handshake_accept(struct tern_transport *transport, struct tern_offer *offer,
			   const struct tern_arrival *arrival);

/* Drops the offers that expire by then, and returns when the next one does. */
uint64_t tern_handshake_expire(struct tern_transport *transport, uint64_t until_ns);
