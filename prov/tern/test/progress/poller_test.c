/* The poller, over engines that only count its calls, and links that are eventfds. */
#include "progress/poller.h"

#include <criterion/criterion.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/log.h"

#define MANY 100

struct fi_provider tern_provider = { .name = "tern" };

struct tern_engine {
	struct tern_polled_ep polled;
	struct tern_link link;
	struct tern_channel_set channels;
	uint64_t round_ns;
	int ack_calls;
	bool holds_posts;
};

static struct tern_poller poller;
static struct tern_engine engines[MANY];
static int visits;

bool tern_engine_progress(struct tern_engine *engine)
{
	eventfd_t arrivals;

	visits++;
	engine->holds_posts = false;
	engine->round_ns = tern_clock_ns();
	return !eventfd_read(engine->link.fd, &arrivals);
}

void tern_engine_flush(struct tern_engine *engine)
{
	visits++;
	engine->holds_posts = false;
}

void tern_engine_send_acks(struct tern_engine *engine)
{
	visits++;
	engine->ack_calls++;
}

uint64_t tern_engine_due_ns(const struct tern_engine *engine)
{
	return engine->holds_posts ? 0 : TERN_NEVER;
}

uint64_t tern_engine_last_round_ns(const struct tern_engine *engine)
{
	return engine->round_ns;
}

static bool arm(struct tern_link *link)
{
	return true;
}

static bool arm_channels(struct tern_channel_set *channels)
{
	return !channels->wants_polling;
}

static void add_engines(int count)
{
	static const struct tern_link_ops ops = { .arm = arm };
	static const struct tern_channel_set_ops channel_ops = { .arm = arm_channels };

	while (count--) {
		struct tern_engine *engine = &engines[poller.count];

		*engine = (struct tern_engine){
			.polled = { .engine = engine,
				    .channels = &engine->channels,
				    .link = &engine->link },
			.channels.ops = &channel_ops,
			.link = { .ops = &ops,
				  .fd = eventfd(0, EFD_NONBLOCK),
				  .fd_always_armed = true },
		};
		cr_assert_eq(tern_poller_add(&poller, &engine->polled), 0);
	}
}

static void remove_engines(uint32_t count)
{
	while (count--) {
		struct tern_engine *engine = &engines[poller.count - 1];

		tern_poller_remove(&poller, &engine->polled);
		close(engine->link.fd);
	}
}

static void init(void)
{
	static struct tern_tasks tasks;

	tern_tasks_init(&tasks);
	cr_assert_eq(tern_poller_init(&poller, &tasks, true), 0);
}

static void fini(void)
{
	remove_engines(poller.count);
	tern_poller_fini(&poller);
}

TestSuite(poller, .init = init, .fini = fini);

static void hold_a_post(struct tern_engine *engine)
{
	engine->holds_posts = true;
	tern_poller_after_post(&poller, &engine->polled);
}

static bool wakes_sleepers(int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = poller.epoll_fd, .events = POLLIN }, 1, timeout_ms) ==
	       1;
}

Test(poller, held_posts_leave_whenever_anyone_drives_the_domain)
{
	for (add_engines(1); poller.count <= 4; add_engines(1)) {
		struct tern_engine *engine = &engines[poller.count - 1];

		hold_a_post(engine);
		tern_poller_progress(&poller);
		cr_assert_not(engine->holds_posts);
		hold_a_post(engine);
		tern_poller_thread_round(&poller);
		cr_assert_not(engine->holds_posts);
		hold_a_post(engine);
		tern_poller_flush(&poller);
		cr_assert_not(engine->holds_posts);
		hold_a_post(engine);
		tern_poller_send_acks(&poller);
		cr_assert_not(engine->holds_posts);
	}
}

Test(poller, a_held_post_wakes_a_sleeper_to_send_it)
{
	for (add_engines(1); poller.count <= 4; add_engines(1)) {
		cr_assert(tern_poller_arm(&poller));
		tern_waiting_on_sleep(&poller.waiting);
		cr_assert_not(wakes_sleepers(0));
		hold_a_post(&engines[0]);
		cr_assert(wakes_sleepers(10000));
		tern_waiting_on_wake(&poller.waiting);
		tern_poller_progress(&poller);
	}
}

static void check_that_arrivals_wake_sleepers(void)
{
	for (uint32_t i = 0; i < poller.count; i++) {
		cr_assert_not(engines[i].link.unwatched || wakes_sleepers(0));
		eventfd_write(engines[i].link.fd, 1);
		cr_assert(wakes_sleepers(0));
		cr_assert(tern_poller_progress(&poller));
	}
}

Test(poller, a_sleeper_sees_arrivals_while_endpoints_come_and_go)
{
	cr_assert(tern_poller_arm(&poller));
	tern_waiting_on_sleep(&poller.waiting);
	for (add_engines(1); poller.count <= 4; add_engines(1))
		check_that_arrivals_wake_sleepers();
	for (; poller.count; remove_engines(1))
		check_that_arrivals_wake_sleepers();
}

Test(poller, a_link_that_is_only_polled_leaves_the_epoll_set, .timeout = 30)
{
	add_engines(1);
	cr_assert(engines[0].link.unwatched);
	cr_assert(tern_poller_arm(&poller));
	cr_assert_not(engines[0].link.unwatched);
	while (!engines[0].link.unwatched)
		tern_poller_progress(&poller);
	eventfd_write(engines[0].link.fd, 1);
	cr_assert_not(wakes_sleepers(0));
}

Test(poller, sending_acks_visits_only_engines_that_had_traffic_since)
{
	add_engines(MANY);
	eventfd_write(engines[7].link.fd, 1);
	cr_assert(tern_poller_progress(&poller));
	tern_poller_after_post(&poller, &engines[9].polled);
	tern_poller_send_acks(&poller);
	for (int i = 0; i < MANY; i++)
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
	add_engines(1);
	tern_poller_thread_round(&poller);
	tern_poller_after_post(&poller, &engines[0].polled);
	cr_assert_leq(poller.takeover_ns, tern_clock_ns());

	engines[0].round_ns = tern_clock_ns() + 1;
	tern_poller_after_post(&poller, &engines[0].polled);
	cr_assert_gt(poller.takeover_ns, engines[0].round_ns);
}

Test(poller, one_of_many_is_polled_for_as_long_as_its_channels_want)
{
	add_engines(MANY);
	engines[7].channels.wants_polling = true;
	eventfd_write(engines[7].link.fd, 1);
	tern_poller_progress(&poller);
	visits = 0;
	tern_poller_progress(&poller);
	cr_assert_eq(visits, 1);
	cr_assert_not(tern_poller_arm(&poller));

	engines[7].channels.wants_polling = false;
	tern_poller_progress(&poller);
	visits = 0;
	tern_poller_progress(&poller);
	cr_assert_eq(visits, 0);
	cr_assert(tern_poller_arm(&poller));
}
