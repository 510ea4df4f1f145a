/*
 * A channel set that carries nothing, and only gives each address one channel for as long as that
 * is held. It serves an inbox (engine.h), whose peers stand for a sender in all the engines that
 * share it. Its channels have no slot.
 */
#pragma once
#include "channel.h"
#include "util/hash.h"

struct tern_address_book {
	struct tern_channel_set channels;
	const struct tern_channel_upcalls *upcalls;
	void *context;
	struct tern_hash entries;
	uint64_t seed;
};

/* seed is random. The book owns no memory once its engine has been freed. */
void tern_address_book_init(struct tern_address_book *book, uint64_t seed);
