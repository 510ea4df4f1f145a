#include "transport/handshake.h"

#include "transport/close.h"
#include "transport/lifecycle.h"
#include "transport/liveness.h"
#include "transport/multipath.h"
#include "transport/output.h"
#include "transport/rails.h"
#include "transport/reset.h"
#include "transport/shortcut.h"

static uint8_t label_of(const struct tern_hello *hello)
{
	return hello->features & TERN_FEATURE_PATHS
		       ? hello->features >> TERN_HELLO_LABEL_SHIFT & TERN_LABEL_MASK
		       : 0;
}

/* Whether both ends would encrypt. Otherwise we read no more of a hello than the first release. */
static bool has_share(const struct tern_transport *transport, const struct tern_hello *hello)
{
	return transport->ciphers && hello->features & TERN_FEATURE_ENCRYPTS;
}

static bool get_hello(const struct tern_transport *transport, const struct tern_arrival *arrival,
		      struct tern_hello *hello, struct tern_key_share *share)
{
	*share = (struct tern_key_share){ 0 };
	return tern_wire_get_hello(arrival->bytes, arrival->prefix.len, hello) &&
	       (!has_share(transport, hello) ||
		tern_wire_get_share(arrival->bytes, arrival->prefix.len, share));
}

/* All but local_id, and what only a request tells. */
static struct tern_conn_params params_of(struct tern_transport *transport,
					 const struct tern_hello *hello,
					 const struct tern_key_share *share)
{
	return (struct tern_conn_params){
		.remote_id = hello->id,
		.incarnation = hello->incarnation,
		.age_ns = hello->age_ns,
		.born_by_ns = tern_reset_born_by_ns(transport, hello->age_ns),
		.max_datagram = hello->max_datagram,
		.context_index = hello->context_index,
		.features = (hello->features & TERN_FEATURES) |
			    tern_shortcut_agreed(transport, hello->features),
		.cipher = tern_session_cipher(transport->ciphers, share->ciphers),
		.share = *share,
	};
}

static struct tern_key_share own_share(const struct tern_transport *transport,
				       const struct tern_ephemeral *ephemeral)
{
	struct tern_key_share share = { .ciphers = transport->ciphers };

	memcpy(share.public_key, ephemeral->public_key, sizeof(share.public_key));
	return share;
}

/* Does nothing for a connection in the clear. False, having counted the drop, on failure. */
static bool agree(struct tern_transport *transport, const struct tern_conn *conn,
		  const struct tern_conn_params *params, struct tern_session *session)
{
	const struct tern_ephemeral *ephemeral = tern_offer_ephemeral(conn, params->local_id);
	struct tern_party ours = { .id = params->local_id, .incarnation = transport->incarnation };
	struct tern_party theirs = { params->remote_id, params->incarnation, params->share };

	if (!params->cipher)
		return true;
	if (!ephemeral || !tern_conn_reserve_session(&transport->conns, conn)) {
		tern_transport_drop(transport, TERN_DROP_NO_ROOM);
		return false;
	}
	ours.share = own_share(transport, ephemeral);
	if (tern_session_agree(session, &transport->auth, ephemeral, &ours, &theirs))
		return true;
	tern_transport_drop(transport, TERN_DROP_AUTH);
	return false;
}

/* request is NULL for a request, and otherwise the one that is being answered. */
static bool send_hello(struct tern_transport *transport, const struct tern_conn *conn,
		       struct tern_dest *dest, uint64_t id, const struct tern_hello *request)
{
	bool with_share = request ? has_share(transport, request) : transport->ciphers;
	struct tern_link *link = transport->config.link;
	const struct tern_addr *name = tern_transport_name(transport, dest->local);
	uint32_t label = TERN_LABEL(link->rail_count ? dest->local : 0, dest->port);
	struct tern_hello hello = {
		.id = id,
		.incarnation = transport->incarnation,
		.age_ns = transport->now_ns - transport->born_ns,
		.features = TERN_FEATURES | tern_shortcut_features(transport) |
			    label << TERN_HELLO_LABEL_SHIFT |
			    (transport->auth.keyed ? TERN_FEATURE_KEYED : 0) |
			    (with_share ? TERN_FEATURE_ENCRYPTS : 0),
		.max_datagram = link->max_datagram,
		.name = { name->bytes, link->name_len },
		.context_index = transport->config.context_index,
	};
	struct tern_auth_context context = { id, transport->incarnation, request ? request->id : 0,
					     request ? request->incarnation : 0 };
	uint8_t packet[TERN_HELLO_WITH_SHARE_SIZE];

	tern_wire_put_hello(packet, &hello);
	if (with_share) {
		struct tern_key_share share = own_share(transport, tern_offer_ephemeral(conn, id));

		tern_wire_put_share(packet, &share);
		memcpy(packet + TERN_ADDRESSEE_OFFSET, &conn->path_info.dest.addr, TERN_ADDR_MAX);
	}
	return tern_output_headerless(transport, dest,
				      request ? TERN_PKT_RESPONSE : TERN_PKT_REQUEST,
				      request ? request->id : id, packet,
				      with_share ? sizeof(packet) : TERN_HELLO_SIZE, &context);
}

/*
 * With a key, the signed name must be the address that we deal with. Otherwise a stranger could
 * pass off as its own the proof of someone who has the key, even ours.
 */
static bool authentic(struct tern_transport *transport, const struct tern_arrival *arrival,
		      const struct tern_hello *hello, const struct tern_addr *sender)
{
	struct tern_link *link = transport->config.link;
	bool response = arrival->prefix.type == TERN_PKT_RESPONSE;
	struct tern_auth_context context = { hello->id, hello->incarnation,
					     response ? arrival->prefix.id : 0,
					     response ? transport->incarnation : 0 };
	struct tern_addr named;

	if (!transport->auth.keyed)
		return !(hello->features & TERN_FEATURE_KEYED);
	return tern_auth_check(&transport->auth, &context, arrival->bytes,
			       has_share(transport, hello) ? TERN_SHARE_SIGNED_SIZE
							   : TERN_HELLO_SIGNED_SIZE) &&
	       link->ops->import(link, hello->name.bytes, hello->name.len, &named) &&
	       !memcmp(&named, sender, sizeof(named));
}

/* Otherwise a request to any member could be replayed to every other. */
static bool meant_for_us(struct tern_transport *transport, const struct tern_arrival *arrival,
			 const struct tern_hello *request)
{
	struct tern_link *link = transport->config.link;
	struct tern_addr called;

	return !has_share(transport, request) ||
	       (link->ops->import(link, arrival->bytes + TERN_ADDRESSEE_OFFSET, link->name_len,
				  &called) &&
		!memcmp(&called, tern_transport_name(transport, arrival->rx->local),
			link->name_len));
}

/* The peer is known to have been alive at alive_ns or later. */
static void establish(struct tern_active_conn *active, const struct tern_conn_params *params,
		      struct tern_session *session, uint64_t alive_ns)
{
	tern_offer_on_established(active->transport, active->conn, params, alive_ns);
	tern_lifecycle_establish(active, params, session);
	tern_close_plan_sweep(active->transport);
}

void tern_handshake_connect(struct tern_active_conn *active)
{
	tern_liveness_forget_port_closed(active);
	tern_transport_clock(active->transport);
	tern_lifecycle_begin(active, TERN_CONN_CONNECTING);
}

bool tern_handshake_send_request(struct tern_active_conn *active)
{
	tern_offer_prepare_request(active);
	return send_hello(active->transport, active->conn, &active->conn->path_info.dest,
			  tern_offer_request_id(active->conn), NULL);
}

void tern_handshake_send_detour(struct tern_active_conn *active, uint8_t label)
{
	struct tern_link *link = active->path.link;
	const struct tern_dest *first = &active->conn->path_info.dest;
	struct tern_dest dest = { .addr = first->addr,
				  .local = link->rail_count ? TERN_LABEL_RAIL(label) : first->local,
				  .port = TERN_LABEL_PORT(label) };

	tern_offer_prepare_request(active);
	send_hello(active->transport, active->conn, &dest, tern_offer_request_id(active->conn),
		   NULL);
	link->ops->forget(link, &dest);
}

bool tern_handshake_send_confirm(struct tern_active_conn *active, struct tern_path *path)
{
	struct tern_transport *transport = active->transport;
	struct tern_conn *conn = active->conn;
	struct tern_auth_context context = { conn->local_id, transport->incarnation,
					     conn->remote_id, conn->incarnation };
	uint8_t packet[TERN_CONFIRM_SIZE];

	return tern_output_headerless(transport, &path->info->dest, TERN_PKT_CONFIRM,
				      tern_conn_tx_id(conn), packet, sizeof(packet), &context);
}

/* Whether a request came from another rail than the one that it names, or through a NAT. */
static bool from_elsewhere(const struct tern_conn *conn, const struct tern_hello *request,
			   const struct tern_rx *rx)
{
	if (label_of(request))
		return TERN_LABEL_RAIL(label_of(request));
	return rx->flags & TERN_RX_FROM &&
	       memcmp(&rx->from, &conn->path_info.dest.addr, sizeof(rx->from)) != 0;
}

/* A response goes back the way that its request came, but always to a port that receives. */
static void respond(struct tern_transport *transport, struct tern_conn *conn, uint64_t id,
		    const struct tern_hello *request, const struct tern_rx *rx)
{
	struct tern_link *link = transport->config.link;
	struct tern_dest *first = &conn->path_info.dest;
	struct tern_dest dest = { .addr = first->addr, .local = rx->local };
	uint8_t label = label_of(request);

	if (from_elsewhere(conn, request, rx)) {
		dest.addr = rx->from;
		dest.local = label ? tern_rails_towards(link, &rx->from, rx->local) : rx->local;
	} else if (!label && dest.local == first->local) {
		send_hello(transport, conn, first, id, request);
		return;
	} else if (link->has_ports && transport->config.paths > 1) {
		dest.port = label;
	}
	send_hello(transport, conn, &dest, id, request);
	link->ops->forget(link, &dest);
}

/* A peer that the application does not know has found us as a client finds a server. */
static bool may_be_behind_firewall(struct tern_transport *transport, const struct tern_conn *conn,
				   const struct tern_hello *request)
{
	const struct tern_transport_config *config = &transport->config;
	const struct tern_addr *addr = &conn->path_info.dest.addr;
	struct tern_addr named;

	return !config->link->ops->import(config->link, request->name.bytes, request->name.len,
					  &named) ||
	       memcmp(&named, addr, sizeof(named)) != 0 ||
	       (config->is_listed && !config->is_listed(config->context, addr));
}

/* The request is the one that made the connection, or crossed ours. */
static void answer_again(struct tern_transport *transport, struct tern_conn *conn,
			 const struct tern_hello *hello, const struct tern_rx *rx)
{
	/* Our key pair is gone. A peer that still asks has an offer to us, and lacks only our
	 * proof. */
	if (has_share(transport, hello)) {
		if (conn->unconfirmed && tern_lifecycle_active(transport, conn))
			tern_schedule_control(tern_conn_active(conn), TERN_PENDING_CONFIRM);
		return;
	}
	/* Without a key our id is all that guards the connection, and the name is only claimed. */
	if (transport->auth.keyed || !from_elsewhere(conn, hello, rx))
		respond(transport, conn, conn->local_id, hello, rx);
}

static void answer(struct tern_transport *transport, struct tern_conn *conn,
		   const struct tern_hello *hello, const struct tern_key_share *share,
		   const struct tern_rx *rx)
{
	struct tern_conn_params params = params_of(transport, hello, share);
	struct tern_offer *offer;

	params.alias = rx->local;
	params.behind_firewall = may_be_behind_firewall(transport, conn, hello);
	params.from_elsewhere = from_elsewhere(conn, hello, rx);
	if (tern_conn_connected(conn) && conn->remote_id == hello->id) {
		answer_again(transport, conn, hello, rx);
		return;
	}
	if (transport->closing && conn->state != TERN_CONN_CONNECTING)
		return;
	offer = tern_offer_made_to(conn, hello->id);
	if (!offer && tern_offer_superseded(transport, conn, &params)) {
		tern_transport_drop(transport, TERN_DROP_DUPLICATE);
		return;
	}
	if (!offer && !(offer = tern_offer_add(transport, conn, &params))) {
		tern_transport_drop(transport, TERN_DROP_NO_ROOM);
		return;
	}
	tern_offer_renew(transport, offer);
	respond(transport, conn, offer->params.local_id, hello, rx);
}

/*
 * A request from another port or rail is known by its name. A port must be on the same host. A rail
 * proves nothing, so that takes the key, or else an endpoint that has rails itself. A peer that
 * encrypts is always known by its name, since anyone on the path can change an address.
 */
static bool find_requester(struct tern_transport *transport, const struct tern_arrival *arrival,
			   const struct tern_hello *hello, struct tern_addr *sender)
{
	struct tern_link *link = transport->config.link;
	const struct tern_rx *rx = arrival->rx;
	uint8_t label = label_of(hello);

	if (tern_arrival_by_further_rail(transport, arrival))
		return false;
	if (!label && has_share(transport, hello))
		return link->ops->import(link, hello->name.bytes, hello->name.len, sender);
	if (!label)
		return tern_arrival_sender(transport, arrival, &hello->name, sender);
	if (!(rx->flags & TERN_RX_FROM) ||
	    !link->ops->import(link, hello->name.bytes, hello->name.len, sender))
		return false;
	return TERN_LABEL_RAIL(label) ? transport->auth.keyed || link->rail_count
				      : tern_link_same_host(link, sender, &rx->from);
}

bool tern_handshake_on_request(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	struct tern_hello hello;
	struct tern_key_share share;
	struct tern_addr sender;
	struct tern_conn *conn;

	if (!get_hello(transport, arrival, &hello, &share) || hello.id != arrival->prefix.id)
		return false;
	if (!find_requester(transport, arrival, &hello, &sender)) {
		if (!label_of(&hello))
			return false;
		tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	} else if (!authentic(transport, arrival, &hello, &sender) ||
		   !meant_for_us(transport, arrival, &hello)) {
		tern_transport_drop(transport, TERN_DROP_AUTH);
		tern_reset_refuse(transport, arrival, &hello.name, TERN_CAUSE_WRONG_KEY);
	} else if (transport->config.must_encrypt &&
		   !tern_session_cipher(transport->ciphers, share.ciphers)) {
		tern_transport_drop(transport, TERN_DROP_AUTH);
		tern_reset_refuse(transport, arrival, &hello.name, TERN_CAUSE_PEER_MUST_ENCRYPT);
	} else if ((conn = tern_lifecycle_conn(transport, &sender))) {
		answer(transport, conn, &hello, &share, arrival->rx);
		tern_lifecycle_free_if_unused(transport, conn);
	} else {
		tern_transport_drop(transport, TERN_DROP_NO_ROOM);
	}
	return true;
}

static void take_response(struct tern_active_conn *active, uint64_t id,
			  const struct tern_hello *hello, const struct tern_key_share *share)
{
	struct tern_transport *transport = active->transport;
	struct tern_conn *conn = active->conn;
	struct tern_conn_params params = params_of(transport, hello, share);
	uint64_t asked_ns = active->liveness.silent_since_ns;
	struct tern_session session;

	params.local_id = id;
	params.alias = conn->path_info.dest.local;
	if (transport->config.must_encrypt && !params.cipher) {
		tern_transport_drop(transport, TERN_DROP_AUTH);
		tern_lifecycle_lose(active, TERN_CAUSE_PEER_CANNOT_ENCRYPT, 0, TERN_MOVE_NONE);
		return;
	}
	if (!agree(transport, conn, &params, &session))
		return;
	if (!label_of(hello))
		tern_rtt_note_handshake(&conn->path_info.rtt, transport->now_ns - asked_ns);
	establish(active, &params, &session, asked_ns);
	conn->unconfirmed = transport->auth.keyed;
	if (conn->unconfirmed)
		tern_schedule_control(active, TERN_PENDING_CONFIRM);
}

bool tern_handshake_on_response(struct tern_transport *transport,
				const struct tern_arrival *arrival)
{
	struct tern_conn *conn = tern_offer_connecting(transport, arrival->prefix.id);
	struct tern_hello hello;
	struct tern_key_share share;

	if (!get_hello(transport, arrival, &hello, &share))
		return false;
	/* A peer without paths has taken a further rail for our name. */
	if (!conn || (tern_arrival_by_further_rail(transport, arrival) &&
		      !(hello.features & TERN_FEATURE_PATHS))) {
		tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	} else if (!authentic(transport, arrival, &hello, &conn->path_info.dest.addr)) {
		tern_transport_drop(transport, TERN_DROP_AUTH);
		tern_reset_refused(tern_conn_active(conn), TERN_CAUSE_WRONG_KEY, 0);
	} else if (arrival->prefix.id != conn->spare_id &&
		   hello.id != conn->offers->params.remote_id) {
		tern_offer_drop(transport, conn->offers);
		tern_schedule_control(tern_conn_active(conn), TERN_PENDING_PROBE);
	} else {
		take_response(tern_conn_active(conn), arrival->prefix.id, &hello, &share);
	}
	return true;
}

bool tern_handshake_accept(struct tern_transport *transport, struct tern_offer *offer,
			   const struct tern_arrival *arrival)
{
	struct tern_conn *conn = offer->conn;
	struct tern_conn_params params = offer->params;
	struct tern_auth_context context = { params.remote_id, params.incarnation, params.local_id,
					     transport->incarnation };
	struct tern_active_conn *active;
	struct tern_session session;

	if (transport->auth.keyed &&
	    (arrival->prefix.type != TERN_PKT_CONFIRM ||
	     !tern_auth_check(&transport->auth, &context, arrival->bytes, TERN_PREFIX_SIZE))) {
		tern_transport_drop(transport, TERN_DROP_AUTH);
		return false;
	}
	active = tern_lifecycle_active(transport, conn);
	if (!active) {
		tern_transport_drop(transport, TERN_DROP_NO_ROOM);
		return false;
	}
	/*
	 * This may be a dead process's late packet. Treating it as a restart would resend what its
	 * successor has seen. Ages are inexact, so ping: a stale connection then gets a reset.
	 * The same goes for a mere claim to the name.
	 */
	if (tern_conn_connected(conn) &&
	    (offer->outdated || (params.from_elsewhere && !transport->auth.keyed))) {
		tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
		tern_schedule_control(active, TERN_PENDING_PROBE);
		return false;
	}
	/* Only now, so that a replayed request costs no Diffie-Hellman. */
	if (!agree(transport, conn, &params, &session))
		return false;
	if (tern_conn_connected(conn))
		tern_reset_replaced(active, params.incarnation, params.born_by_ns);
	/* Nothing may fail once the offer is used up, as the peer would then get a reset. */
	if (params.from_elsewhere && !tern_multipath_set(active)) {
		tern_session_wipe(&session);
		tern_transport_drop(transport, TERN_DROP_NO_ROOM);
		return false;
	}
	establish(active, &params, &session, offer->made_ns);
	if (params.from_elsewhere)
		tern_multipath_doubt_name(active);
	return true;
}
