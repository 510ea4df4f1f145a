/* Invalid requests, and the errors that posting returns for them. */
#include <criterion/criterion.h>

#include "sim/script.h"

static uint8_t bytes[TERN_ATOMIC_SIZE + 8];
static struct iovec iov[TERN_IOV_LIMIT + 1] = { { bytes, 16 } };
static struct fi_rma_iov ranges[TERN_RMA_IOV_LIMIT + 1] = { { .len = 16 } };
static struct tern_request request = { .iov = iov, .iov_count = 1, .addr = 1 };
static struct tern_engine *engine;

static void open_pair(void)
{
	sim_open_running(2);
	engine = sim_at(0)->engine;
}

TestSuite(request, .init = open_pair, .fini = sim_close, .timeout = 300);

static void expect_all_to_refuse(void)
{
	const struct tern_atomic_request sum = { .datatype = FI_UINT64, .op = FI_SUM };

	cr_assert_eq(tern_engine_send(engine, &request), -FI_EINVAL);
	cr_assert_eq(tern_engine_recv(engine, &request), -FI_EINVAL);
	cr_assert_eq(tern_engine_rma(engine, &request, ranges, 1), -FI_EINVAL);
	cr_assert_eq(tern_engine_atomic(engine, &request, ranges, 1, &sum), -FI_EINVAL);
}

Test(request, an_unknown_address)
{
	request.addr = 2;
	expect_all_to_refuse();
}

Test(request, too_many_segments)
{
	cr_assert_eq(tern_engine_rma(engine, &request, ranges, TERN_RMA_IOV_LIMIT + 1), -FI_EINVAL);
	request.iov_count = TERN_IOV_LIMIT + 1;
	expect_all_to_refuse();
}

Test(request, too_many_bytes)
{
	const struct tern_atomic_request sum = { .datatype = FI_UINT8, .op = FI_SUM };

	iov->iov_len = TERN_MAX_MSG_SIZE + 1;
	cr_assert_eq(tern_engine_send(engine, &request), -FI_EMSGSIZE);
	iov->iov_len = TERN_ATOMIC_SIZE + 1;
	cr_assert_eq(tern_engine_atomic(engine, &request, ranges, 1, &sum), -FI_EMSGSIZE);
	iov->iov_len = TERN_INJECT_SIZE + 1;
	request.flags = FI_INJECT;
	cr_assert_eq(tern_engine_send(engine, &request), -FI_EMSGSIZE);
}

Test(request, lengths_that_disagree)
{
	const struct iovec shorter = { bytes, 8 };
	struct tern_atomic_request swap = {
		TERN_ATOMIC_COMPARE, FI_UINT64, FI_CSWAP, &shorter, iov, 1, 1
	};

	cr_assert_eq(tern_engine_atomic(engine, &request, ranges, 1, &swap), -FI_EINVAL);
	swap.compare = iov;
	swap.result = &shorter;
	cr_assert_eq(tern_engine_atomic(engine, &request, ranges, 1, &swap), -FI_EINVAL);
	for (ranges->len = 15; ranges->len <= 17; ranges->len += 2)
		cr_assert_eq(tern_engine_rma(engine, &request, ranges, 1), -FI_EINVAL);
}

Test(request, an_atomic_that_does_not_exist)
{
	const struct tern_atomic_request odd = { .datatype = FI_FLOAT, .op = FI_BXOR };

	cr_assert_eq(tern_engine_atomic(engine, &request, ranges, 1, &odd), -FI_EOPNOTSUPP);
}

Test(request, a_claim_that_no_peek_made)
{
	request.flags = FI_TAGGED | FI_CLAIM;
	cr_assert_eq(tern_engine_recv(engine, &request), -FI_EINVAL);
}

#ifndef SIM_MEMORY_CHANNEL /* it cannot be partitioned */
Test(request, more_than_one_peer_may_have_unfinished)
{
	sim_partition(sim_host(1), TERN_SECOND, true, true);
	for (uint32_t i = 0; i < TERN_PEER_OPS_LIMIT; i++)
		SIM_CHECK(!tern_engine_send(engine, &request), "send %u is refused", i);
	cr_assert_eq(tern_engine_send(engine, &request), -FI_EAGAIN);
	request.addr = 0;
	cr_assert_eq(tern_engine_send(engine, &request), 0);
	sim_process_crash(sim_at(0));
}
#endif
