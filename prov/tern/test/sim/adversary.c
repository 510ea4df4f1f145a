#include "sim/adversary.h"

#include "sim/memory.h"
#include "transport/seal.h"

#define FEATURES_OFFSET (TERN_PREFIX_SIZE + 24)

struct sim_adversary sim_adversary;

/* The last redirection, so that the third host's answers can be passed off. */
static struct {
	struct sim_host *from, *meant, *third;
} detour;

static struct sim_host *any_host(void)
{
	return &sim_network.hosts[sim_below(sim_network.host_count)];
}

static bool is_hello(const struct sim_datagram *datagram)
{
	return datagram->data[1] == TERN_PKT_REQUEST || datagram->data[1] == TERN_PKT_RESPONSE;
}

static uint64_t id_of(const struct sim_datagram *datagram)
{
	uint64_t id = 0;

	tern_wire_get_quoted_id(datagram->data, datagram->len, &id);
	return id;
}

static struct sim_datagram *turn_round(struct sim_datagram *datagram)
{
	struct sim_host *from = datagram->from;
	uint8_t from_rail = datagram->from_rail;

	datagram->from = datagram->to;
	datagram->to = from;
	datagram->from_rail = datagram->to_rail;
	datagram->to_rail = from_rail;
	datagram->from_port = datagram->to_port;
	return datagram;
}

/* A packet of noise with the datagram's id, that goes the same way. */
static struct sim_datagram *invent(const struct sim_datagram *datagram, uint8_t type, uint32_t len)
{
	struct sim_datagram *made = sim_datagram_noise(datagram->from, datagram->to, len);

	sim_datagram_copy_flow(made, datagram);
	tern_wire_put_prefix(made->data, type, len, id_of(datagram));
	return made;
}

static struct sim_datagram *invent_reset(const struct sim_datagram *datagram, uint8_t type,
					 uint32_t len)
{
	struct sim_datagram *made = invent(datagram, type, len);
	struct tern_reset reset = { .incarnation = sim_random(),
				    .name = { datagram->to->addr.bytes, SIM_NAME_LEN } };

	tern_wire_put_reset(made->data, &reset);
	return turn_round(made);
}

static struct sim_datagram *invent_query(const struct sim_datagram *datagram)
{
	struct sim_datagram *made = invent(datagram, TERN_PKT_QUERY, TERN_QUERY_SIZE);
	struct tern_query query = { .nonce = sim_below(2),
				    .name = { datagram->from->addr.bytes, SIM_NAME_LEN } };

	tern_wire_put_query(made->data, &query);
	made->to = any_host();
	return made;
}

static void shorten(struct sim_datagram *datagram, uint32_t len)
{
	tern_wire_put_prefix(datagram->data, datagram->data[1], len, id_of(datagram));
	datagram->len = len;
}

static struct sim_datagram *tamper(struct sim_datagram *copy, enum sim_attack attack)
{
	uint64_t at = sim_below(copy->len);

	switch (attack) {
	case SIM_ALTER:
		copy->data[at] ^= sim_between(1, UINT8_MAX);
		break;
	case SIM_TRUNCATE:
		shorten(copy, at);
		break;
	case SIM_REFLECT:
		turn_round(copy);
		break;
	case SIM_REDIRECT:
		detour.from = copy->from;
		detour.meant = copy->to;
		detour.third = copy->to = any_host();
		break;
	case SIM_IMPERSONATE:
		copy->from = any_host();
		break;
	case SIM_STRIP:
		copy->data[1] &= ~TERN_PKT_SEALED;
		if (is_hello(copy))
			copy->data[FEATURES_OFFSET] &= ~TERN_FEATURE_ENCRYPTS;
		shorten(copy,
			is_hello(copy) ? TERN_HELLO_SIZE : tern_excess(copy->len, TERN_SEAL_SIZE));
		break;
	case SIM_FORGE_ICMP:
		turn_round(copy)->flags = TERN_RX_PORT_CLOSED;
		break;
	default:
		break;
	}
	return copy;
}

static struct sim_datagram *make(const struct sim_datagram *datagram, enum sim_attack attack)
{
	struct sim_datagram *made;

	switch (attack) {
	case SIM_REPLAY:
		made = sim_network_recall();
		return made ? made : sim_datagram_copy(datagram);
	case SIM_FORGE_RESET:
		return invent_reset(datagram, TERN_PKT_RESET, TERN_RESET_SIZE + SIM_NAME_LEN);
	case SIM_FORGE_GONE:
		return invent_reset(datagram, TERN_PKT_GONE, TERN_GONE_SIZE);
	case SIM_FORGE_REFUSAL:
		made = invent(datagram, TERN_PKT_REFUSE, TERN_REFUSE_SIZE);
		made->data[TERN_PREFIX_SIZE] = sim_between(TERN_REFUSE_VERSION, TERN_REFUSE_KEY);
		return turn_round(made);
	case SIM_SOLICIT_GONE:
		return invent_query(datagram);
	default:
		return tamper(sim_datagram_copy(datagram), attack);
	}
}

void sim_adversary_attack(const struct sim_datagram *datagram, enum sim_attack attack)
{
	SIM_TRACE("  the adversary makes attack %d", attack);
	if (!sim_adversary.attacks++) {
		sim_adversary.first_attack_ns = sim_now_ns;
		detour.third = NULL;
	}
	sim_network_forge(make(datagram, attack));
}

void sim_adversary_see(const struct sim_datagram *datagram)
{
	SIM_CHECK(!is_hello(datagram) || datagram->data[FEATURES_OFFSET] & TERN_FEATURE_ENCRYPTS,
		  "%u offers plaintext", datagram->from->index);
	SIM_CHECK(datagram->data[1] < TERN_PKT_DATA || datagram->data[1] > TERN_PKT_ANSWER,
		  "%u sends plaintext", datagram->from->index);
	if (sim_adversary.attacks && datagram->from == detour.third &&
	    datagram->to == detour.from) {
		struct sim_datagram *copy = sim_datagram_copy(datagram);

		copy->from = detour.meant;
		detour.third = NULL;
		sim_network_forge(copy);
	}
	if (sim_chance(sim_adversary.share))
		sim_adversary_attack(datagram, sim_below(SIM_ATTACKS));
}
