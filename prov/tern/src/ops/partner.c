#include "ops/partner.h"

void tern_partner_forget_recent(struct tern_engine *engine)
{
	if (engine->recent)
		tern_partner_release(engine, engine->recent);
	engine->recent = NULL;
	engine->recent_generation = 0;
}

int tern_partner_look_up(struct tern_engine *engine, fi_addr_t index)
{
	const struct tern_directory *directory = engine->config.directory;
	struct tern_peer *peer;
	struct tern_addr addr;

	if (!directory->lookup(directory, index, &addr))
		return -FI_EINVAL;
	peer = tern_transport_peer(&engine->transport, &addr);
	if (!peer)
		return -FI_EAGAIN;
	tern_partner_hold(tern_partner_of(peer));
	tern_partner_forget_recent(engine);
	engine->recent = tern_partner_of(peer);
	engine->recent_index = index;
	engine->recent_generation = directory->generation;
	return 0;
}

void tern_partner_name_source(struct tern_engine *engine, struct tern_partner *partner,
			      struct tern_completion *completion)
{
	const struct tern_directory *directory = engine->config.directory;

	if (partner->index_generation != directory->generation) {
		partner->index = (uint32_t)directory->reverse(directory, &partner->peer.dest.addr);
		partner->index_generation = directory->generation;
	}
	if (partner->index != UINT32_MAX) {
		completion->source = partner->index;
	} else if ((engine->config.caps & FI_SOURCE_ERR) && !completion->err) {
		struct tern_cause cause = tern_partner_cause(partner, TERN_CAUSE_UNKNOWN_SOURCE);

		tern_completion_set_cause(completion, &cause);
	}
}
