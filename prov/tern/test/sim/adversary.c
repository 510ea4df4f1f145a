#include "sim/adversary.h"

#include "sim/memory.h"
#include "transport/offer.h"
#include "transport/seal.h"

#define FEATURES_OFFSET (TERN_PREFIX_SIZE + 24)
#define BURST_MAX (UINT64_C(3) * TERN_PEER_OFFERS_MAX)
/* Of the packets that it attacks and keeps. */
#define WITHHELD_SHARE 0.2

struct sim_adversary sim_adversary;

/* The last redirection, so that the third host's answers can be passed off. */
static struct {
	struct sim_host *from, *meant, *third;
} detour;

static struct {
	struct sim_datagram **datagrams; /* oldest first */
	size_t count, room;
} kept;

void sim_adversary_open(void)
{
	sim_adversary = (struct sim_adversary){ 0 };
	kept.count = kept.room = 0;
}

static struct sim_host *any_host(void)
{
	return &sim_network.hosts[sim_below(sim_network.host_count)];
}

static bool is_hello(const struct sim_datagram *datagram)
{
	return datagram->data[1] == TERN_PKT_REQUEST || datagram->data[1] == TERN_PKT_RESPONSE;
}

static bool is_answer(const struct sim_datagram *datagram)
{
	uint8_t type = datagram->data[1];

	return type == TERN_PKT_RESPONSE || type == TERN_PKT_REFUSE || type == TERN_PKT_RESET ||
	       type == TERN_PKT_GONE;
}

static bool worth_keeping(const struct sim_datagram *datagram)
{
	return is_hello(datagram) || datagram->data[1] == TERN_PKT_CONFIRM ||
	       datagram->data[1] == TERN_PKT_GONE;
}

static void keep(const struct sim_datagram *datagram)
{
	size_t size = sizeof(*datagram) + datagram->len;

	if (kept.count == kept.room) {
		struct sim_datagram **old = kept.datagrams;

		kept.room = 2 * kept.room + 64;
		kept.datagrams = sim_keep(kept.room * sizeof(struct sim_datagram *));
		for (size_t i = 0; i < kept.count; i++)
			kept.datagrams[i] = old[i];
	}
	kept.datagrams[kept.count++] = memcpy(sim_keep(size), datagram, size);
}

/* With like, only its sender's, and to its receiver. Each counts as an attack. */
static void replay_kept(const struct sim_datagram *like)
{
	uint64_t left = sim_scale(1, BURST_MAX), looks = 16 * BURST_MAX;

	for (size_t i = kept.count ? sim_below(kept.count) : 0; i < kept.count && left && looks--;
	     i++) {
		struct sim_datagram *copy;

		if (like && kept.datagrams[i]->from != like->from)
			continue;
		copy = sim_datagram_copy(kept.datagrams[i]);
		if (like)
			copy->to = like->to;
		sim_network_forge(copy);
		sim_adversary.attacks++;
		left--;
	}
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
	if (attack == SIM_REPLAY_BURST || attack == SIM_REPLAY_KEPT)
		replay_kept(attack == SIM_REPLAY_BURST ? datagram : NULL);
	else
		sim_network_forge(make(datagram, attack));
}

bool sim_adversary_see(const struct sim_datagram *datagram)
{
	enum sim_attack attack;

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
	if (worth_keeping(datagram))
		keep(datagram);
	if (!sim_chance(sim_adversary.share))
		return true;
	attack = sim_below(SIM_ATTACKS);
	/* A burst draws many answers, and answering those with bursts would never end. */
	if ((attack != SIM_REPLAY_BURST && attack != SIM_REPLAY_KEPT) || !is_answer(datagram))
		sim_adversary_attack(datagram, attack);
	return !worth_keeping(datagram) || !sim_chance(WITHHELD_SHARE);
}
