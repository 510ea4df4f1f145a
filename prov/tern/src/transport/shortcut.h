/* How the transport's units reach a shortcut; transport.h describes it. */
#pragma once
#include "transport/state.h"

/* The bits that our hellos add to their features. */
static inline uint32_t tern_shortcut_features(const struct tern_transport *transport)
{
	const struct tern_shortcut *shortcut = transport->shortcut;

	return shortcut ? TERN_FEATURE_SHORTCUT | (uint32_t)shortcut->tag << TERN_SHORTCUT_TAG_SHIFT
			: 0;
}

/* TERN_FEATURE_SHORTCUT if a hello with these features has a shortcut like ours, or else 0. */
static inline uint8_t tern_shortcut_agreed(const struct tern_transport *transport,
					   uint32_t features)
{
	if (!transport->shortcut || features >> TERN_SHORTCUT_TAG_SHIFT != transport->shortcut->tag)
		return 0;
	return features & TERN_FEATURE_SHORTCUT;
}

/* NULL unless both ends of the connection have it. */
static inline struct tern_shortcut *tern_shortcut_of(const struct tern_active_conn *active)
{
	return active->conn->features & TERN_FEATURE_SHORTCUT && tern_conn_connected(active->conn)
		       ? active->transport->shortcut
		       : NULL;
}

/* Makes a call of struct tern_shortcut_ops, if the connection has a shortcut. */
#define TERN_TELL_SHORTCUT(active, call, ...)                                                      \
	do {                                                                                       \
		struct tern_shortcut *shortcut_ = tern_shortcut_of(active);                        \
		if (shortcut_)                                                                     \
			shortcut_->ops->call(shortcut_, &(active)->conn->channel, ##__VA_ARGS__);  \
	} while (0)
