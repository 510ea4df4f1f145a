#include "transport/query.h"

#include "transport/offer.h"
#include "transport/output.h"
#include "transport/reset.h"
#include "transport/retry.h"

#define QUERY_AFTER_NS (250 * TERN_MS)
/* Where many peers are silent, a busy machine is the likelier cause for this long. */
#define CROWD_QUERY_AFTER_NS (1500 * TERN_MS)

bool tern_query_joins_probe(const struct tern_active_conn *active)
{
	const struct tern_transport *transport = active->transport;

	return active->conn->encrypted && active->retry.probes &&
	       transport->now_ns - active->liveness.silent_since_ns >
		       (tern_retry_crowded(transport) ? CROWD_QUERY_AFTER_NS : QUERY_AFTER_NS);
}

bool tern_query_send(struct tern_active_conn *active, struct tern_path *path)
{
	struct tern_transport *transport = active->transport;
	struct tern_query query = { .port = TERN_LABEL_PORT(path->label),
				    .name = { path->link->name.bytes, path->link->name_len } };
	uint8_t packet[TERN_QUERY_SIZE];

	while (!active->query.nonce)
		active->query.nonce = transport->config.random(transport->config.context);
	query.nonce = active->query.nonce;
	tern_wire_put_query(packet, &query);
	return tern_output_headerless(transport, &path->info->dest, TERN_PKT_QUERY,
				      tern_conn_tx_id(active->conn), packet, sizeof(packet), NULL);
}

bool tern_query_on_query(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	const struct tern_link *link = transport->config.link;
	struct tern_auth_context proof = { .prover_incarnation = transport->incarnation };
	uint8_t packet[TERN_GONE_SIZE] = { 0 };
	struct tern_query query;
	struct tern_reset reset = {
		.incarnation = transport->incarnation,
		.age_ns = transport->now_ns - transport->born_ns,
		.name = { tern_transport_name(transport, arrival->rx->local)->bytes,
			  link->name_len },
	};

	if (!tern_wire_get_query(arrival->bytes, arrival->prefix.len, &query))
		return false;
	if (tern_offer_id_is_known(transport, arrival->prefix.id))
		return true;
	tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	if (!transport->auth.keyed)
		return true;
	proof.verifier_id = query.nonce;
	tern_wire_put_reset(packet, &reset);
	tern_reset_reply(transport, arrival, &query.name, query.port, TERN_PKT_GONE, packet,
			 sizeof(packet), &proof);
	return true;
}

/* The connection goes by the signed name, so that no third endpoint's answer passes for the peer's.
 */
bool tern_query_on_gone(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	struct tern_link *link = transport->config.link;
	struct tern_auth_context proof = { 0 };
	struct tern_active_conn *active = NULL;
	struct tern_reset reset;
	struct tern_addr named;
	struct tern_conn *conn;

	if (arrival->prefix.len < TERN_GONE_SIZE ||
	    !tern_wire_get_reset(arrival->bytes, arrival->prefix.len, &reset))
		return false;
	if (link->ops->import(link, reset.name.bytes, reset.name.len, &named) &&
	    (conn = tern_conn_find(&transport->conns, &named)) && conn->encrypted &&
	    tern_conn_tx_id(conn) == arrival->prefix.id)
		active = tern_conn_active(conn);
	if (!active || !active->query.nonce) {
		tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
		return true;
	}
	proof.prover_incarnation = reset.incarnation;
	proof.verifier_id = active->query.nonce;
	if (tern_auth_check(&transport->auth, &proof, arrival->bytes,
			    TERN_GONE_SIZE - TERN_MAC_SIZE))
		tern_reset_believe(transport, active->conn, &reset);
	else
		tern_transport_drop(transport, TERN_DROP_AUTH);
	return true;
}
