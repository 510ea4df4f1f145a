/* Measurements of what size costs. Each prints one JSON object; its peers are child processes. */
#pragma once
#include "common/clock.h"
#include "common/transfer.h"

#define SCALE_PATIENCE_NS (20 * NS_PER_S)

/* `count` is what each has many of: small messages, tags, peers, endpoints, addresses or ms. */
void scale_flood(struct fabric_config *config, size_t count);
void scale_matching(struct fabric_config *config, size_t count);
void scale_peers(struct fabric_config *config, size_t count);
void scale_local(struct fabric_config *config, size_t count);
void scale_endpoints(struct fabric_config *config, size_t count);
void scale_addresses(struct fabric_config *config, size_t count);
void scale_idle(struct fabric_config *config, size_t count);

struct pair {
	struct control control;
	struct fabric fabric;
	fi_addr_t peer;
};

/* Forks, opens an endpoint on each side, and sends one message to the parent. True in the child. */
bool scale_open_pair(struct pair *pair, const struct fabric_config *config);

/* Polls for a while, so that what is under way ends and its memory is given back. */
void scale_settle(struct fabric *fabric);

double scale_resident_bytes(void);

/* The cost of reading an empty queue: the best of many tries, since noise only ever adds. */
double scale_empty_poll_ns(struct fabric *fabric);
