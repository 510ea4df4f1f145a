/*
 * ECN marking and batching are only optimisations, and some paths lose every datagram that uses
 * them. A path that shows signs of that goes without for about a minute, and then tries again.
 */
#pragma once
#include "transport/state.h"

void tern_fallback_update(struct tern_path *path, uint16_t header_flags);

/* Takes the flags of each packet that arrives. */
static inline void tern_fallback_on_packet(struct tern_path *path, uint16_t header_flags)
{
	if (tern_unlikely((header_flags & TERN_HDR_UNMARKED) || path->info->dest.unmarked))
		tern_fallback_update(path, header_flags);
}

/* The flag that asks the peer not to mark either, since the silence may be its acks' loss. */
static inline uint16_t tern_fallback_flags(const struct tern_path *path)
{
	return path->info->fallback.unmarked ? TERN_HDR_UNMARKED : 0;
}

/* The peer has been silent for longer than a busy host explains. */
void tern_fallback_on_silence(struct tern_path *path, uint64_t now_ns);

/* An ack showed that resends which had left in a batch were lost again. */
void tern_fallback_on_batch_lost(struct tern_path *path, uint64_t now_ns);

static inline void tern_fallback_on_batch_arrived(struct tern_path *path)
{
	path->fallback.lost_batches = 0;
}

/* A new path starts with what has been learnt of another between the same interfaces. */
static inline void tern_fallback_inherit(struct tern_path_info *info,
					 const struct tern_path_info *from)
{
	info->fallback = from->fallback;
	info->dest.unmarked = from->dest.unmarked;
	info->dest.unbatched = from->dest.unbatched;
}

/* Ends the fallback once it has had its time. */
void tern_fallback_expire(struct tern_path *path, uint64_t now_ns);
