#include <pthread.h>

#include "fixture.h"

#define WAITERS 4
#define STEPS 500

static struct fid_cntr *cntr;

static void init(void)
{
	fixture_open();
	cntr = open_cntr();
}

static void fini(void)
{
	cr_assert_ok(fi_close(&cntr->fid));
	fixture_close();
}

TestSuite(cntr, .init = init, .fini = fini);

Test(cntr, a_wait_reports_an_error_that_came_before_it)
{
	struct fi_cq_err_entry error = { 0 };
	struct node a = node_create(0);

	cr_assert_ok(fi_ep_bind(a.ep, &cntr->fid, FI_WRITE));
	node_enable(&a);
	cr_assert_ok(fi_write(a.ep, "x", 1, NULL, a.addr, 0, 1, NULL));
	next_error(a.cq, &error);
	cr_assert_ret(fi_cntr_wait(cntr, 1, PATIENCE_MS), -FI_EAVAIL);
	cr_assert_ret(fi_cntr_wait(cntr, 1, 1), -FI_ETIMEDOUT);
	cr_assert(fi_cntr_readerr(cntr) == 1 && fi_cntr_read(cntr) == 0);
	node_close(&a);
}

Test(cntr, trywait_refuses_once_after_a_change)
{
	struct fid *fid = &cntr->fid;

	cr_assert_ok(fi_cntr_set(cntr, 3));
	cr_assert_ret(fi_trywait(fix.fabric, &fid, 1), -FI_EAGAIN);
	cr_assert_ok(fi_trywait(fix.fabric, &fid, 1));
}

Test(cntr, trywait_notices_a_count_back_to_the_value_before_a_reset)
{
	struct fid *fid = &cntr->fid;

	cr_assert_ok(fi_cntr_add(cntr, 1));
	cr_assert_ok(fi_cntr_adderr(cntr, 1));
	cr_assert(fi_cntr_read(cntr) == 1 && fi_cntr_readerr(cntr) == 1);

	cr_assert_ok(fi_cntr_set(cntr, 0));
	cr_assert_ok(fi_cntr_add(cntr, 1));
	cr_assert_ret(fi_trywait(fix.fabric, &fid, 1), -FI_EAGAIN);
	cr_assert_ok(fi_cntr_seterr(cntr, 0));
	cr_assert_ok(fi_cntr_adderr(cntr, 1));
	cr_assert_ret(fi_trywait(fix.fabric, &fid, 1), -FI_EAGAIN);
	cr_assert_ok(fi_trywait(fix.fabric, &fid, 1));
}

/* Each thread waits for its threshold and then counts on, so one lost wakeup stops them all. */
static void *take_turns(void *first)
{
	for (uint64_t turn = (uintptr_t)first; turn < WAITERS * STEPS; turn += WAITERS)
		if (fi_cntr_wait(cntr, turn, -1) || fi_cntr_add(cntr, 1))
			break;
	return NULL;
}

Test(cntr, waiters_with_different_thresholds_all_wake, .timeout = 60)
{
	pthread_t threads[WAITERS];

	for (uintptr_t i = 0; i < WAITERS; i++)
		cr_assert_ok(pthread_create(&threads[i], NULL, take_turns, (void *)i));
	for (int i = 0; i < WAITERS; i++)
		pthread_join(threads[i], NULL);
	cr_assert_eq(fi_cntr_read(cntr), WAITERS * STEPS);
}
