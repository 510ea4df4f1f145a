/*
 * What lanes do for each other, and what they cost. The provider's calls of two pthread functions
 * come here, to hold its progress threads back and to count how often it locks.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "fixture.h"

#define EXPORTED __attribute__((visibility("default")))
#define LANES 3
#define LARGE 300000 /* it waits for a grant */
#define ADDRESSES 1000

static atomic_bool holds_threads;
static atomic_int threads_held;
static _Thread_local int lockings;

/* A progress thread starts by naming itself. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORTED int pthread_setname_np(pthread_t thread, const char *name)
{
	int (*real)(pthread_t, const char *);

	threads_held += holds_threads;
	while (holds_threads)
		usleep(1000);
	*(void **)&real = dlsym(RTLD_NEXT, "pthread_setname_np");
	return real(thread, name);
}

/* Whoever takes the domain's lock defers cancellation. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORTED int pthread_setcancelstate(int state, int *old)
{
	static _Thread_local int (*real)(int, int *);

	lockings += state == PTHREAD_CANCEL_DISABLE;
	if (!real)
		*(void **)&real = dlsym(RTLD_NEXT, "pthread_setcancelstate");
	return real(state, old);
}

static struct node nodes[LANES];

static void open_lanes(void)
{
	holds_threads = true;
	fixture_open();
	for (int i = 0; i < LANES; i++)
		nodes[i] = node_open();
	while (threads_held < LANES)
		usleep(1000);
}

static void close_lanes(void)
{
	holds_threads = false;
	for (int i = 0; i < LANES; i++)
		node_close(&nodes[i]);
	fixture_close();
}

TestSuite(lanes, .init = open_lanes, .fini = close_lanes, .timeout = 60);

static void post_large_pair(void)
{
	static char out[LARGE], in[LARGE];

	cr_assert_ok(fi_recv(nodes[0].ep, in, LARGE, NULL, FI_ADDR_UNSPEC, NULL));
	cr_assert_ok(fi_send(nodes[LANES - 1].ep, out, LARGE, NULL, nodes[0].addr, NULL));
}

Test(lanes, polling_one_cq_drives_the_other_lanes)
{
	time_t deadline = time(NULL) + PATIENCE_MS / 1000;
	struct fi_cq_tagged_entry entry;

	post_large_pair();
	while (fi_cq_read(nodes[0].cq, &entry, 1) != 1)
		cr_assert_lt(time(NULL), deadline);
	cr_assert_eq(entry.len, LARGE);
}

Test(lanes, a_blocking_read_drives_the_other_lanes)
{
	time_t deadline = time(NULL) + PATIENCE_MS / 1000;
	struct fi_cq_tagged_entry entry;

	post_large_pair();
	/* Once it sleeps it relies on the threads, so each call does only a part. */
	while (fi_cq_sread(nodes[0].cq, &entry, 1, NULL, 1) != 1)
		cr_assert_lt(time(NULL), deadline);
	cr_assert_eq(entry.len, LARGE);
}

Test(lanes, trywait_sends_the_held_posts_of_the_lanes_that_it_is_not_given)
{
	struct fid *fids[] = { &nodes[0].cq->fid, &nodes[1].cq->fid };
	time_t deadline = time(NULL) + PATIENCE_MS / 1000;
	struct node *sender = &nodes[2];

	cr_assert_ok(fi_send(sender->ep, NULL, 0, NULL, nodes[0].addr, NULL));
	while (fi_cq_read(sender->cq, &(struct fi_cq_tagged_entry){ 0 }, 1) != 1)
		cr_assert_lt(time(NULL), deadline);
	for (int i = 0; i < 3; i++)
		cr_assert_ok(
			fi_sendmsg(sender->ep, &(struct fi_msg){ .addr = nodes[0].addr }, FI_MORE));
	while (stats_of(&nodes[0]).unexpected_msgs < 4) {
		fi_trywait(fix.fabric, fids, 2);
		cr_assert_lt(time(NULL), deadline);
	}
}

Test(lanes, a_local_region_takes_no_lock_and_still_keeps_its_domain_open)
{
	struct fid_domain *domain;
	struct fid_mr *mr;
	char byte = 0;

	cr_assert_ok(fi_domain(fix.fabric, fix.info, &domain, NULL));
	lockings = 0;
	cr_assert_ok(fi_mr_reg(domain, &byte, 1, FI_SEND | FI_RECV, 0, 0, 0, &mr, NULL));
	cr_assert_eq(lockings, 0);
	cr_assert_ret(fi_close(&domain->fid), -FI_EBUSY);
	cr_assert_gt(lockings, 0);
	lockings = 0;
	cr_assert_ok(fi_close(&mr->fid));
	cr_assert_eq(lockings, 0);
	cr_assert_ok(fi_close(&domain->fid));
}

Test(lanes, many_addresses_are_inserted_and_removed_under_few_locks)
{
	static struct sockaddr_in names[ADDRESSES];
	static fi_addr_t indices[ADDRESSES];
	static int errors[ADDRESSES];
	const int bad = 700;

	for (int i = 0; i < ADDRESSES; i++)
		names[i] = ipv4("127.0.0.1", 1000 + i);
	names[bad].sin_family = AF_UNIX;
	lockings = 0;
	cr_assert_ret(fi_av_insert(fix.av, names, ADDRESSES, indices, FI_SYNC_ERR, errors),
		      ADDRESSES - 1);
	cr_assert_lt(lockings, ADDRESSES / 10);
	for (int i = 0; i < ADDRESSES; i++) {
		cr_assert_eq(errors[i], i == bad ? FI_EINVAL : 0);
		cr_assert_eq(indices[i],
			     i == bad ? FI_ADDR_NOTAVAIL : (fi_addr_t)(LANES + i - (i > bad)));
	}
	lockings = 0;
	cr_assert_ret(fi_av_remove(fix.av, indices, ADDRESSES, 0), -FI_EINVAL);
	cr_assert_lt(lockings, ADDRESSES / 10);
	for (int i = 0; i < ADDRESSES; i++)
		cr_assert_ret(fi_av_lookup(fix.av, indices[i], NULL, &(size_t){ 0 }), -FI_EINVAL);
}
