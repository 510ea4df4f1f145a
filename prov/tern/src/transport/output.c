#include "transport/output.h"

bool tern_output_headerless(struct tern_transport *transport, struct tern_dest *dest, uint8_t type,
			    uint64_t id, uint8_t *packet, size_t len,
			    const struct tern_auth_context *proof)
{
	struct tern_link *link = transport->config.link;
	bool unmarked = dest->unmarked;
	struct tern_tx_batch batch;

	link->tx_local = dest->local;
	if (!link->ops->reserve(link, len, &batch))
		return false;
	tern_wire_put_prefix(packet, type, len, id);
	if (proof && len == TERN_HELLO_WITH_SHARE_SIZE)
		tern_auth_sign(&transport->auth, proof, packet, TERN_HELLO_SIGNED_SIZE);
	if (proof)
		tern_auth_sign(&transport->auth, proof, packet, len - TERN_MAC_SIZE);
	memcpy(batch.buf, packet, len);
	/* As with TCP's SYN (RFC 3168): nothing is yet known of the path. */
	dest->unmarked = true;
	link->ops->send(link, dest, 1, len);
	dest->unmarked = unmarked;
	return true;
}
