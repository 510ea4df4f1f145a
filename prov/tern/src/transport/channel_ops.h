/* The transport's implementation of channel.h. */
#pragma once
#include "channel.h"

extern const struct tern_channel_ops tern_transport_channel_ops;
extern const struct tern_channel_set_ops tern_transport_set_ops;
