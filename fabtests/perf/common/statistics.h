/* tern's statistics. With any other provider, these return false. */
#pragma once
#include <rdma/fi_ext_tern.h>

#include "common/fabric.h"

bool statistics_of_endpoint(struct fabric *fabric, struct fi_tern_ep_stats *stats);

/* Also false if the endpoint has no connection, made or under way. */
bool statistics_of_first_peer(struct fabric *fabric, struct fi_tern_peer_stats *stats);
