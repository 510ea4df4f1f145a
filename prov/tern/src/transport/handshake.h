/*
 * Making connections. Answering a request only makes an offer, which disturbs nothing; it becomes
 * the connection when a packet comes back with its id.
 */
#pragma once
#include "transport/arrival.h"
#include "transport/offer.h"

/* The peer is unconnected. */
void tern_handshake_connect(struct tern_active_conn *active);

/* False if the link is full. */
bool tern_handshake_send_request(struct tern_active_conn *active);
bool tern_handshake_send_confirm(struct tern_active_conn *active, struct tern_path *path);

/* Sends the request from the rail and port of a label. It is lost if the link is full. */
void tern_handshake_send_detour(struct tern_active_conn *active, uint8_t label);

/* False if the packet is malformed. */
bool tern_handshake_on_request(struct tern_transport *transport,
			       const struct tern_arrival *arrival);
bool tern_handshake_on_response(struct tern_transport *transport,
				const struct tern_arrival *arrival);

/* A packet has the offer's id. With a job key, only a valid CONFIRM is accepted. */
bool tern_handshake_accept(struct tern_transport *transport, struct tern_offer *offer,
			   const struct tern_arrival *arrival);

/* The peer has sent a packet of the connection, so it has our proof. */
static inline void tern_handshake_confirmed(struct tern_conn *conn)
{
	conn->unconfirmed = false;
}
