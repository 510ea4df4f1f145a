/*
 * Someone on every path of a world whose hosts all encrypt, and who lacks their key. The network
 * drops and delays; this does all else. It keeps every handshake and GONE for as long as the world
 * lasts, and withholds some until it replays them.
 */
#pragma once
#include "sim/network.h"

enum sim_attack {
	SIM_ALTER,
	SIM_TRUNCATE,
	SIM_REPLAY,
	SIM_REPLAY_BURST, /* what it has kept of the same sender, whoever that was for */
	SIM_REPLAY_KEPT,  /* a stretch of all that it has kept */
	SIM_REFLECT,
	SIM_REDIRECT,	 /* to a third host, whose answer then seems to be the receiver's */
	SIM_IMPERSONATE, /* from a third host */
	SIM_STRIP,	 /* a hello of its key share, and any other packet of its seal */
	SIM_FORGE_RESET,
	SIM_FORGE_ICMP,
	SIM_FORGE_REFUSAL,
	SIM_FORGE_GONE,
	SIM_SOLICIT_GONE, /* a real one, by a query of its own */
	SIM_ATTACKS,
};

struct sim_adversary {
	double share; /* of the datagrams, those that it answers with an attack */
	uint64_t attacks;
	uint64_t first_attack_ns;
};

extern struct sim_adversary sim_adversary;

void sim_adversary_open(void);

/*
 * Sees what a link sends, and returns false to withhold it. It fails the world if that is
 * plaintext, or a hello that offers it.
 */
bool sim_adversary_see(const struct sim_datagram *datagram);

/* What it makes of a datagram arrives before that does. */
void sim_adversary_attack(const struct sim_datagram *datagram, enum sim_attack attack);
