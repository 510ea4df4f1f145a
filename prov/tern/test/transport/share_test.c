#include "transport/share.h"

#include <criterion/criterion.h>

/* On shared cores, senders take turns more slowly than one short epoch lasts. */
Test(share, senders_that_take_slow_turns_are_all_counted)
{
	uint32_t epochs[200] = { 0 };
	struct tern_share share = { 0 };
	uint64_t now_ns = TERN_SECOND;

	for (size_t turn = 0; turn < 10 * TERN_COUNT_OF(epochs); turn++, now_ns += TERN_MS / 2)
		tern_share_count(&share, &epochs[turn % TERN_COUNT_OF(epochs)], now_ns);
	cr_assert_eq(tern_share_kib(&share, 400 << 10), 2);

	for (size_t turn = 0; turn < 500; turn++, now_ns += TERN_MS)
		tern_share_count(&share, &epochs[0], now_ns);
	cr_assert_eq(tern_share_kib(&share, 400 << 10), 400, "the last one gets it all");
}
