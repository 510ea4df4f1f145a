/*
 * A pair's life. On a new connection to what may be our own host, each side sends two records over
 * the network: an offer that names its ring, and its answer to the other's offer. Meanwhile all
 * other items are held. They go through the rings if both answers are yes, and otherwise over the
 * network, so a connection never changes its way.
 */
#pragma once
#include "local/state.h"

extern const struct tern_shortcut_ops tern_setup_shortcut_ops;

/* Ends the pairs whose channels the transport has freed while they were not active. */
void tern_setup_drop_idle(struct tern_local *local);

/* Frees what the endpoint keeps for all its pairs. It has none left. */
void tern_setup_fini(struct tern_local *local);
