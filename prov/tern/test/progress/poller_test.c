/* The poller, over engines that only count its calls, and links that are eventfds. */
#include "api/poller.h"

#include <criterion/criterion.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/log.h"

#define CROWD 100

struct fi_provider tern_provider = { .name = "tern" };

struct tern_engine {
	struct tern_polled polled;
	struct tern_link link;
	uint64_t round_ns;
	int ack_calls;
};

static struct tern_poller poller;
static struct tern_engine engines[CROWD];
static int visits;

bool tern_engine_progress(struct tern_engine *engine)
{
	eventfd_t arrivals;

	visits++;
	engine->round_ns = tern_clock_ns();
	return !eventfd_read(engine->link.fd, &arrivals);
}

void tern_engine_flush(struct tern_engine *engine)
{
	visits++;
}

void tern_engine_send_acks(struct tern_engine *engine)
{
	visits++;
	engine->ack_calls++;
}

uint64_t tern_engine_due_ns(const struct tern_engine *engine)
{
	return TERN_NEVER;
}

uint64_t tern_engine_last_round_ns(const struct tern_engine *engine)
{
	return engine->round_ns;
}

static bool arm(struct tern_link *link)
{
	return true;
}

static void open_engines(int count)
{
	static const struct tern_link_ops ops = { .arm = arm };

	cr_assert_eq(tern_poller_init(&poller, true), 0);
	for (struct tern_engine *engine = engines; engine < engines + count; engine++) {
		engine->link = (struct tern_link){ .ops = &ops,
						   .fd = eventfd(0, EFD_NONBLOCK),
						   .fd_always_armed = true };
		engine->polled = (struct tern_polled){ .engine = engine, .link = &engine->link };
		cr_assert_eq(tern_poller_add(&poller, &engine->polled), 0);
	}
}

static void close_engines(void)
{
	while (poller.count) {
		struct tern_engine *engine = &engines[poller.count - 1];

		tern_poller_remove(&poller, &engine->polled);
		close(engine->link.fd);
	}
	tern_poller_fini(&poller);
}

TestSuite(poller, .fini = close_engines);

Test(poller, sending_acks_visits_only_engines_that_had_traffic_since)
{
	open_engines(CROWD);
	eventfd_write(engines[7].link.fd, 1);
	cr_assert(tern_poller_progress(&poller));
	tern_poller_after_post(&poller, &engines[9].polled);
	tern_poller_send_acks(&poller);
	for (int i = 0; i < CROWD; i++)
		cr_assert_eq(engines[i].ack_calls, i == 7 || i == 9);

	visits = 0;
	tern_poller_send_acks(&poller);
	cr_assert_not(tern_poller_progress(&poller));
	cr_assert_eq(visits, 0);

	tern_poller_after_post(&poller, &engines[9].polled);
	tern_poller_send_acks(&poller);
	cr_assert_eq(engines[9].ack_calls, 2);
}

Test(poller, a_post_keeps_the_thread_away_only_if_it_made_a_round)
{
	open_engines(1);
	tern_poller_round(&poller);
	poller.thread_round_ns = tern_clock_ns();
	tern_poller_after_post(&poller, &engines[0].polled);
	cr_assert_leq(poller.takeover_ns, tern_clock_ns());

	engines[0].round_ns = poller.thread_round_ns + 1;
	tern_poller_after_post(&poller, &engines[0].polled);
	cr_assert_gt(poller.takeover_ns, engines[0].round_ns);
}
