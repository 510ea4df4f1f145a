/* Which pairs a round reads, when it also reads the network, and going to sleep. */
#pragma once
#include "local/state.h"

extern const struct tern_channel_ops tern_rounds_channel_ops;

/* These implement the calls of the same names in struct tern_channel_set_ops. */
bool tern_rounds_progress(struct tern_local *local);
void tern_rounds_flush(struct tern_local *local);
bool tern_rounds_arm(struct tern_local *local);
uint64_t tern_rounds_due_ns(const struct tern_local *local);

/* Completes a round that the transport has run by itself. */
void tern_rounds_after_network(struct tern_local *local);

/* From now on the peer rings the doorbell. */
void tern_rounds_stop_polling(struct tern_pair *pair);

/* Implements check of struct tern_shortcut_ops. */
struct tern_shortcut_news tern_rounds_check(struct tern_pair *pair, uint64_t now_ns);
