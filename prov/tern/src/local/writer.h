/* A pair's sending side: queues of tx items, the frames that they become, and their acks. */
#pragma once
#include "local/state.h"

void tern_writer_init(struct tern_pair *pair);

/* These implement the calls of the same names in struct tern_channel_ops. They send nothing. */
void tern_writer_queue(struct tern_pair *pair, struct tern_tx_item *item, bool urgent);
void tern_writer_unqueue(struct tern_pair *pair, struct tern_tx_item *item);
void tern_writer_grant(struct tern_pair *pair, struct tern_tx_item *item, uint64_t limit);
void tern_writer_withdraw(struct tern_pair *pair, struct tern_tx_item *item);

/* Writes as many frames as there is room for, and tells the peer. Makes no upcall. */
void tern_writer_send(struct tern_pair *pair);

/* Queues the item, unless it is NULL, and sends. */
void tern_writer_post(struct tern_pair *pair, struct tern_tx_item *item);

/* Call at paused_until_ns. */
void tern_writer_resume(struct tern_pair *pair);

/* Tells the peer of what we have published or consumed, and wakes it if it sleeps. */
void tern_writer_notify(struct tern_pair *pair);

/* Settles the items whose frames lie before position. False if that is no news. */
bool tern_writer_on_ack(struct tern_pair *pair, uint32_t position);

/* The same for the ring's own count. It also answers a refusal. */
bool tern_writer_read_acks(struct tern_pair *pair);

/* Whether tern_writer_read_acks would find something. */
bool tern_writer_has_acks(struct tern_pair *pair);

/* Moves the items that were held during the setup to the network. */
void tern_writer_hand_back(struct tern_pair *pair);

/* The connection ends. Settles what was consumed, forgets the rest, and gives up the ring. */
void tern_writer_close(struct tern_pair *pair);

static inline bool tern_writer_in_flight(const struct tern_pair *pair)
{
	return pair->tx.oldest != pair->tx.newest;
}
