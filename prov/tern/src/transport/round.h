/* A round of progress reads the link, runs timers and sends. This also decides when posts leave. */
#pragma once
#include "transport/state.h"

/* After an application's call has queued tx items: sends them now, or holds them for packing. */
void tern_round_post(struct tern_active_conn *active, bool more_follows);

/* These implement the calls of the same names in struct tern_channel_set_ops. */
bool tern_round_progress(struct tern_transport *transport);
void tern_round_flush(struct tern_transport *transport);
void tern_round_send_acks(struct tern_transport *transport);
uint64_t tern_round_due_ns(const struct tern_transport *transport);
