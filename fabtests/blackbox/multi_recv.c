/* One buffer for many messages. */
#include "harness/test.h"

struct slab {
	struct node *a, *b;
	char *buf;
	size_t len;
};

static struct slab open_slab(size_t len, size_t min_left)
{
	struct slab slab = { OPEN(), OPEN(.caps = FI_MULTI_RECV, .attention = PROGRESS_ONLY),
			     zeroed(len), len };

	introduce(slab.a, slab.b);
	OK(fi_setopt(&slab.b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &min_left,
		     sizeof(min_left)));
	return slab;
}

static void post_slab(struct slab *slab)
{
	struct iovec iov = { slab->buf, slab->len };

	POST(fi_recvmsg(slab->b->ep, &(struct fi_msg){ &iov, NULL, 1, FI_ADDR_UNSPEC, slab, 0 },
			FI_MULTI_RECV));
}

/* A message's CQ data is both its seed and its index. */
static void send_all(const struct slab *slab, const size_t *lens, size_t count)
{
	for (size_t i = 0; i < count; i++)
		POST(fi_senddata(slab->a->ep, patterned(lens[i], i), lens[i], NULL, i,
				 slab->a->peer, zeroed(sizeof(struct op))));
}

/* Reads up to the buffer's release, which must come after messages first to end - 1. */
static void check_filled_with(struct slab *slab, const size_t *lens, size_t first, size_t end)
{
	uint64_t seen = 0;
	struct op next;

	do {
		NEXT_ENTRY(slab->b, &next);
		CHECK(!next.entry.err && next.entry.op_context == slab);
		if (next.entry.flags == FI_MULTI_RECV)
			break;

		size_t index = next.entry.data, offset = 0;

		CHECK(index >= first && index < end && !(seen >> index & 1));
		seen |= UINT64_C(1) << index;
		for (size_t i = first; i < index; i++)
			offset += lens[i];
		CHECK(next.entry.buf == slab->buf + offset && next.entry.len == lens[index]);
		CHECK_PATTERN(next.entry.buf, lens[index], index);
	} while (!(next.entry.flags & FI_MULTI_RECV));
	CHECK_EQ(__builtin_popcountll(seen), end - first);
}

static void fill_and_release(bool expected)
{
	/* The large one finishes after those behind it, and must still precede the release. */
	static const size_t lens[] = { SMALL, LARGE, 0, MEDIUM, SMALL, 1 };
	struct slab slab = open_slab(2 * SMALL + LARGE + MEDIUM + 63, 64);

	if (expected)
		post_slab(&slab);
	send_all(&slab, lens, COUNT_OF(lens));
	if (!expected) {
		await_unexpected(slab.b, COUNT_OF(lens));
		post_slab(&slab);
	}
	check_filled_with(&slab, lens, 0, COUNT_OF(lens) - 1);
	await_unexpected(slab.b, 1);
}

TEST(a_posted_buffer_fills_in_order_and_is_released_last)
{
	fill_and_release(true);
}

TEST(a_buffer_takes_the_messages_that_were_waiting)
{
	fill_and_release(false);
}

TEST(a_message_that_does_not_fit_goes_to_the_next_buffer)
{
	static const size_t lens[] = { 600, 600, 400 };
	struct slab slab = open_slab(1000, 8);

	post_slab(&slab);
	send_all(&slab, lens, COUNT_OF(lens));
	check_filled_with(&slab, lens, 0, 1);
	post_slab(&slab);
	check_filled_with(&slab, lens, 1, 3);
}

TEST(a_message_larger_than_the_whole_buffer_is_truncated)
{
	static const size_t len = 1500;
	struct slab slab = open_slab(1000, 8);
	struct op next;

	post_slab(&slab);
	send_all(&slab, &len, 1);
	NEXT_ENTRY(slab.b, &next);
	CHECK(next.entry.err == FI_ETRUNC && next.entry.len == 1000 && next.entry.olen == 500);
	CHECK_PATTERN(slab.buf, 1000, 0);
	if (!(next.entry.flags & FI_MULTI_RECV))
		check_filled_with(&slab, &len, 0, 0);
}

TEST(a_partly_used_buffer_can_be_cancelled)
{
	static const size_t len = SMALL;
	struct slab slab = open_slab(1000, 8);
	struct op next;

	post_slab(&slab);
	send_all(&slab, &len, 1);
	NEXT_ENTRY(slab.b, &next);
	CHECK(!next.entry.err && !(next.entry.flags & FI_MULTI_RECV));
	OK(fi_cancel(&slab.b->ep->fid, &slab));
	NEXT_ENTRY(slab.b, &next);
	CHECK(next.entry.err == FI_ECANCELED && next.entry.op_context == &slab);
	CHECK(next.entry.flags & FI_MULTI_RECV);
	send_all(&slab, &len, 1);
	await_unexpected(slab.b, 1);
}
