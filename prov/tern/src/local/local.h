/*
 * The local channel: shared memory between endpoints of one host; see docs/local.md. It is a
 * shortcut for a transport's connections, and wraps that transport's channel set. This is its only
 * public header. The caller serialises all calls on it and on the transport.
 */
#pragma once
#include "transport/transport.h"

/* Whether a large payload is copied straight from its sender's memory, where the kernel allows. */
enum tern_single_copy {
	TERN_SINGLE_COPY_AUTO, /* unless two copies would be faster */
	TERN_SINGLE_COPY_ON,
	TERN_SINGLE_COPY_OFF,
};

struct tern_local_config {
	uint64_t (*random)(void *context);
	void *context;
	uint64_t peer_timeout_ns; /* 0 is never */
	enum tern_single_copy single_copy;
	bool has_thread; /* which takes over the rounds within milliseconds, until it sleeps */
};

/* The transport's counts of packets and bytes include local frames. */
struct tern_local_stats {
	uint64_t tx_bytes, rx_bytes;
	uint64_t pulled_bytes; /* of rx_bytes, those that were copied only once */
	uint64_t bad_frames;
	uint64_t peers;	       /* at present */
	uint64_t shared_bytes; /* that this endpoint has made, at present */
};

struct tern_local;

/*
 * Takes over a transport that has no user yet, and whose clock is tern_clock_ns. NULL if memory
 * is short or the system does not say which host this is; the transport then works alone.
 */
struct tern_local *tern_local_open(const struct tern_local_config *config,
				   struct tern_transport *transport);

/* The channels' user, if there was one, has detached. The transport is the caller's to close. */
void tern_local_close(struct tern_local *local);

/* To be used in place of the transport's. */
struct tern_channel_set *tern_local_channels(struct tern_local *local);

void tern_local_stats(const struct tern_local *local, struct tern_local_stats *stats);
