/*
 * The system call's list of sources lies in the ring, so a writer that spoils it stops even a
 * reader that was suspended just before the call.
 */
#include "local/pull.h"

#include <errno.h>
#include <sched.h>

/* A copy takes under a millisecond. A reader that needs this long is stopped or dead. */
#define WITHDRAW_WAIT_NS (50 * TERN_MS)

/* A process id cannot pass to another process within this time. */
#define PROOF_LIFE_NS (250 * TERN_US)

static struct iovec remote(uint64_t address, size_t len)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address of another process */
	return (struct iovec){ (void *)(uintptr_t)address, len };
}

/* Reading the peer's token proves that its process id still means it. */
static bool prove_peer(struct tern_pair *pair)
{
	struct tern_pair_rx *rx = &pair->rx;
	uint64_t token = ~rx->token;
	struct iovec to = { &token, sizeof(token) };
	struct iovec from = remote(rx->token_address, sizeof(token));

	rx->proved_ns = pair->local->now_ns;
	return process_vm_readv(pair->pid, &to, 1, &from, 1, 0) == sizeof(token) &&
	       token == rx->token;
}

static void set_can_pull(struct tern_pair_rx *rx, bool can_pull)
{
	rx->can_pull = can_pull;
	atomic_store(&rx->ring->can_pull, can_pull);
}

void tern_pull_probe(struct tern_pair *pair)
{
	set_can_pull(&pair->rx,
		     pair->local->config.single_copy != TERN_SINGLE_COPY_OFF && prove_peer(pair));
}

/* The bytes copied, which end before the first frame that has been withdrawn. */
static size_t copy(struct tern_pair *pair, const struct tern_pull_batch *batch)
{
	struct tern_pair_rx *rx = &pair->rx;
	uint32_t offered = 0;
	ssize_t copied = 0;

	for (uint32_t i = 0; i < batch->count; i++)
		rx->ring->sources[i] = remote(batch->frames[i].address, batch->frames[i].len);
	tern_ring_begin_pull(rx->ring, &rx->pulls);
	while (offered < batch->count &&
	       tern_ring_is_offered(rx->ring, batch->frames[offered].index))
		offered++;
	if (offered)
		copied = process_vm_readv(pair->pid, batch->pieces, batch->piece_count,
					  rx->ring->sources, offered, 0);
	tern_ring_end_pull(rx->ring, &rx->pulls);
	/* Other failures concern this buffer alone, such as one that is a device's memory. */
	if ((copied < 0 && errno == EPERM) ||
	    (tern_local_clock(pair->local) - rx->proved_ns > PROOF_LIFE_NS && !prove_peer(pair))) {
		set_can_pull(rx, false);
		return 0;
	}
	return copied < 0 ? 0 : (size_t)copied;
}

uint32_t tern_pull(struct tern_pair *pair, struct tern_pull_batch *batch)
{
	size_t left = pair->rx.can_pull ? copy(pair, batch) : 0;

	for (uint32_t i = 0; i < batch->count; i++) {
		struct tern_pull *frame = &batch->frames[i];

		frame->bulk.withdrawn = !tern_ring_is_offered(pair->rx.ring, frame->index);
		if (frame->len > left)
			return i + frame->bulk.withdrawn;
		left -= frame->len;
		pair->local->stats.pulled_bytes += frame->len;
	}
	return batch->count;
}

void tern_pull_withdraw(struct tern_pair *pair, uint32_t index)
{
	struct tern_ring *ring = pair->tx.ring;
	uint64_t give_up_ns;
	uint32_t pulls;

	tern_ring_withdraw_pull(ring, index);
	pulls = tern_ring_pulls(ring);
	if (pulls % 2 == 0 || pulls == pair->tx.stuck_pull)
		return;
	/* The kernel refuses such a list. If this spoils a later copy, that one is sent again. */
	__atomic_store_n(&ring->sources[0].iov_len, SIZE_MAX, __ATOMIC_SEQ_CST);
	give_up_ns = tern_local_clock(pair->local) + WITHDRAW_WAIT_NS;
	while (tern_ring_pulls(ring) == pulls && tern_local_clock(pair->local) < give_up_ns)
		sched_yield();
	pair->tx.stuck_pull = pulls;
}
