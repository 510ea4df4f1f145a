/* The one way in: checks each packet, finds its connection, and passes it to the right unit. */
#pragma once
#include "transport/state.h"

void tern_dispatch(struct tern_transport *transport, const struct tern_rx *rx);
