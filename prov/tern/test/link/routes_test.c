/* When a route is retried, with a mock device whose failures are slow. */
#include "link/routes.h"

#include <unistd.h>

#include "support.h"
#include "util/clock.h"

#define FAILURE_US 2000
#define RANKS 32

static struct tern_routes routes;
static struct {
	uint8_t dead_below; /* the hosts that are down */
	uint32_t failures;
	uint64_t failing_ns, longest_ns;
} device;

static bool create(struct tern_routes *unused, struct tern_route *route)
{
	uint64_t start_ns = tern_clock_ns(), took_ns;

	if (route->addr.bytes[0] >= device.dead_below)
		return true;
	usleep(FAILURE_US);
	took_ns = tern_clock_ns() - start_ns;
	device.failures++;
	device.failing_ns += took_ns;
	device.longest_ns = tern_max(device.longest_ns, took_ns);
	return false;
}

static void destroy(struct tern_routes *unused, struct tern_route *route)
{
}

static void open_routes(void)
{
	static const struct tern_route_ops ops = { .create = create, .destroy = destroy };

	tern_routes_init(&routes, &ops, 1);
}

static void close_routes(void)
{
	tern_routes_clear(&routes);
}

TestSuite(routes, .init = open_routes, .fini = close_routes);

/* Uses a destination that is forgotten at once, as the transport does to send a reset. */
static bool reaches(uint8_t host, uint8_t rank)
{
	struct tern_dest dest = { .addr.bytes = { host, rank } };
	bool found = tern_routes_find(&routes, &dest);

	tern_routes_forget(&routes, &dest);
	return found;
}

/*
 * At most 1/parts of the time went on failures. One failure is left out, since the pause after the
 * last has not yet passed. A busy machine only lengthens the pauses.
 */
static void expect_failing_for_one_part_in(uint32_t parts, uint64_t start_ns)
{
	cr_assert_leq(parts * (device.failing_ns - device.longest_ns), tern_clock_ns() - start_ns);
}

Test(routes, a_dead_host_takes_a_tenth_of_the_time_however_many_ranks_it_has)
{
	uint64_t start_ns = tern_clock_ns();

	device.dead_below = 1;
	for (uint32_t i = 0; device.failures < 10; i++, be_patient())
		REQUIRE(!reaches(0, i % RANKS), "a dead host was reached");
	expect_failing_for_one_part_in(10, start_ns);
}

Test(routes, many_dead_hosts_take_half_the_time_at_most)
{
	uint64_t start_ns = tern_clock_ns();

	device.dead_below = 200;
	for (uint32_t i = 0; device.failures < 20; i++, be_patient())
		reaches(i % 200, 0);
	expect_failing_for_one_part_in(2, start_ns);
}

Test(routes, a_new_host_does_not_wait_for_retries_and_a_dead_one_may_return)
{
	device.dead_below = 1;
	cr_assert_not(reaches(0, 0));
	cr_assert_lt(routes.next_try_ns, routes.next_retry_ns);
	routes.next_retry_ns = TERN_NEVER;
	while (!reaches(1, 0))
		be_patient();
	device.dead_below = 0;
	cr_assert_not(reaches(0, 1));
	routes.next_retry_ns = 0;
	cr_assert(reaches(0, 1));
	routes.next_retry_ns = TERN_NEVER;
	cr_assert(reaches(0, 2));
}
