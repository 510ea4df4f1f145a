/* The core link against a core that misbehaves, and beside the udp link. */
#include <arpa/inet.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "link/core/core.h"
#include "strict_core.h"
#include "support.h"
#include "util/clock.h"
#include "wrap.h"

static struct node *a, *b;

static void open_pair(void)
{
	struct tern_link_settings settings = settings_for(TERN_LINK_CORE, "");

	snprintf(settings.core_provider, sizeof(settings.core_provider), STRICT_CORE);
	a = node_open(&settings);
	b = node_open(&settings);
}

static void open_udp_pair(void)
{
	struct tern_link_settings settings = settings_for(TERN_LINK_CORE, IPV4);

	a = node_open(&settings);
	b = node_open(&settings);
}

TestSuite(core, .init = open_pair, .fini = close_nodes);

Test(core, a_device_is_named_after_its_core)
{
	cr_assert_str_eq(a->device.fabric_name, "strict:process");
	cr_assert_str_eq(a->device.domain_name, "strict:memory");
}

Test(core, an_unusable_core_is_named_and_never_replaced)
{
	static const char *const names[] = { "absent", "tcp", "tern", "^tcp", "udp;ofi_rxd" };
	struct tern_link_settings settings = settings_for(TERN_LINK_CORE, "");
	struct tern_device *devices;
	size_t count;

	for (unsigned i = 0; i < TERN_COUNT_OF(names); i++) {
		snprintf(settings.core_provider, sizeof(settings.core_provider), "%s", names[i]);
		cr_assert_eq(tern_device_list(&settings, &devices, &count), -FI_ENODATA, "%s",
			     names[i]);
		cr_assert_eq(warnings_with("FI_TERN_CORE_PROVIDER"), i + 1);
	}
}

Test(core, all_but_the_last_send_of_a_batch_have_fi_more)
{
	send_run(a, &b->dest, 0, 10, 100, 100);
	cr_assert_eq(strict_core.sends, 10);
	cr_assert_eq(strict_core.sends_with_more, 9);
}

Test(core, a_busy_core_is_retried_in_order)
{
	struct tern_tx_batch batch;

	strict_core.busy_sends = 5;
	send_run(a, &b->dest, 0, 10, 100, 100);
	cr_assert(a->link->backlogged);
	cr_assert_not(a->link->ops->reserve(a->link, 100, &batch));
	send_run(a, &b->dest, 10, 40, 100, 100);
	await_total(a, b, 50);
	for (uint32_t i = 0; i < 50; i++)
		cr_assert_eq(b->order[i], i);
	cr_assert_eq(a->link->send_errors, 0);
}

Test(core, failed_operations_are_loss_and_their_slots_return)
{
	for (uint32_t round = 0; round < 100; round++) {
		strict_core.refused_sends = strict_core.failed_sends = 1;
		strict_core.failed_receives = strict_core.busy_receives = 2;
		send_run(a, &b->dest, round * 5, 5, 100, 100);
		await_total(a, b, round + 1);
		cr_assert_eq(b->order[round], round * 5 + 4);
	}
	cr_assert_eq(a->link->send_errors, 200);
	cr_assert_eq(b->empty, 200);
}

Test(core, a_core_that_fails_every_receive_lets_us_sleep_and_is_tried_again)
{
	uint64_t now_ns = tern_clock_ns();

	strict_core.flushes_receives = true;
	send_one(a, b, 0, 100);
	node_poll(a);
	while (receive_at(b, now_ns).count)
		be_patient();
	cr_assert(b->link->recovery_ns > now_ns && !b->link->backlogged);
	strict_core.flushes_receives = false;
	receive_at(b, b->link->recovery_ns);
	cr_assert_eq(b->link->recovery_ns, 0);
	send_one(a, b, 1, 100);
	await_total(a, b, 1);
	cr_assert_eq(b->order[0], 1);
}

static void arm_and_receive_at(struct node *node, uint64_t now_ns)
{
	cr_assert(node->link->ops->arm(node->link));
	receive_at(node, now_ns);
}

Test(core, a_core_that_holds_a_send_for_long_counts_as_stalled_until_it_moves)
{
	strict_core.holds_sends = true;
	send_one(a, b, 0, 100);
	arm_and_receive_at(a, TERN_SECOND);
	arm_and_receive_at(a, TERN_SECOND + TERN_MS);
	cr_assert_not(a->link->stalled);
	arm_and_receive_at(a, 2 * TERN_SECOND);
	cr_assert(a->link->stalled);
	strict_core.holds_sends = false;
	await_total(a, b, 1);
	cr_assert_not(a->link->stalled);
}

Test(core, a_backlog_of_receives_that_has_cleared_does_not_stall_a_later_send)
{
	send_one(b, a, 0, 100);
	node_poll(b);
	cr_assert_eq(node_poll(a).count, 1);
	strict_core.busy_receives = 1;
	for (int i = 0; i < 3; i++)
		arm_and_receive_at(a, TERN_SECOND);
	cr_assert_eq(strict_core.busy_receives, 0);
	strict_core.holds_sends = true;
	send_one(a, b, 0, 100);
	arm_and_receive_at(a, 2 * TERN_SECOND);
	cr_assert_not(a->link->stalled);
	strict_core.holds_sends = false;
}

Test(core, arming_again_does_not_restart_the_timer)
{
	cr_assert(a->link->ops->arm(a->link));
	cr_assert(is_readable(a->link->fd, 30000));
	cr_assert(a->link->ops->arm(a->link));
	cr_assert(is_readable(a->link->fd, 0));
}

Test(core, a_timer_replaces_a_descriptor_that_cannot_be_waited_on)
{
	strict_core.wait_fd = eventfd(0, 0);
	open_pair();
	cr_assert_eq(a->link->fd, strict_core.wait_fd);
	strict_core.trywait_result = -FI_ENOSYS;
	open_pair();
	cr_assert(a->link->ops->arm(a->link) && is_readable(a->link->fd, 30000));
	close(strict_core.wait_fd);
}

Test(core, arming_flushes_the_cores_pending_sends)
{
	send_one(a, b, 0, 100);
	cr_assert(a->link->ops->arm(a->link));
	cr_assert_eq(node_poll(b).count, 1);
}

Test(core, an_address_is_inserted_at_its_first_send_and_removed_after_its_last)
{
	struct tern_dest twin = b->dest;

	cr_assert_eq(strict_core.addresses, 0);
	send_one(a, b, 0, 100);
	send_run(a, &twin, 1, 1, 100, 100);
	cr_assert_eq(strict_core.addresses, 1);
	a->link->ops->forget(a->link, &b->dest);
	a->link->ops->forget(a->link, &twin);
	await_total(a, b, 2);
	cr_assert_eq(strict_core.addresses, 0);
}

Test(core, many_routes_are_created_and_destroyed)
{
	static struct tern_dest dests[1000];

	for (uint32_t i = 0; i < TERN_COUNT_OF(dests); i++) {
		memset(&dests[i].addr, 0xff, 4);
		memcpy(dests[i].addr.bytes + 4, &i, sizeof(i));
		send_run(a, &dests[i], 0, 1, 100, 100);
	}
	cr_assert_eq(strict_core.addresses, 1000);
	for (uint32_t i = 0; i < TERN_COUNT_OF(dests); i += 2)
		a->link->ops->forget(a->link, &dests[i]);
	send_one(a, b, 0, 100);
	await_total(a, b, 1);
	cr_assert_eq(strict_core.addresses, 501);
	node_close(a);
	cr_assert_eq(strict_core.addresses, 0);
}

Test(core, a_refused_address_is_loss_and_is_tried_again)
{
	strict_core.refused_addresses = 1;
	send_run(a, &b->dest, 0, 3, 100, 100);
	cr_assert_eq(a->link->send_errors, 3);
	cr_assert_eq(warnings_with("no route to fi_addr_raw://"), 1);
	for (; !b->total; be_patient()) {
		send_one(a, b, 3, 100);
		node_poll(a);
		node_poll(b);
	}
	cr_assert_eq(b->order[0], 3);
}

Test(core, we_sleep_on_the_udp_cores_socket_which_stays_readable_until_a_receive)
{
	struct stat status;

	open_udp_pair();
	cr_assert(!fstat(b->link->fd, &status) && S_ISSOCK(status.st_mode));
	cr_assert(b->link->ops->arm(b->link));
	send_one(a, b, 0, 100);
	cr_assert(is_readable(b->link->fd, 30000));
	cr_assert(b->link->ops->arm(b->link) && is_readable(b->link->fd, 0));
	await_total(a, b, 1);
	cr_assert_not(is_readable(b->link->fd, 0));
}

Test(core, a_send_to_the_udp_core_leaves_no_completion_to_read)
{
	open_udp_pair();
	send_run(a, &b->dest, 0, 10, 100, 100);
	cr_assert_eq(tern_queues_of(a->link)->tx_completed, 10);
	await_total(a, b, 10);
}

static bool takes_descriptors;

/* The link calls this between closing its trial socket and opening the core's. */
WRAP(struct fi_info *, fi_dupinfo, const struct fi_info *info)
{
	if (takes_descriptors)
		cr_assert_geq(socket(AF_INET, SOCK_DGRAM, 0), 0);
	return __real_fi_dupinfo(info);
}

Test(core, another_socket_is_not_mistaken_for_the_udp_cores)
{
	struct stat status;

	takes_descriptors = true;
	open_udp_pair();
	cr_assert(!fstat(b->link->fd, &status) && !S_ISSOCK(status.st_mode));
	while (!b->link->ops->arm(b->link))
		be_patient();
	send_one(a, b, 0, 100);
	cr_assert(is_readable(b->link->fd, 30000));
	await_total(a, b, 1);
}

Test(core, a_send_that_the_udp_core_refuses_is_loss_and_its_slot_returns)
{
	struct tern_dest unroutable = { 0 };
	struct sockaddr_in name = { .sin_family = AF_INET, .sin_port = htons(9) };

	enter_private_network();
	open_udp_pair();
	name.sin_addr.s_addr = inet_addr("192.0.2.1");
	memcpy(&unroutable.addr, &name, sizeof(name));
	send_run(a, &unroutable, 0, 1000, 100, 100);
	cr_assert_eq(a->link->send_errors, 1000);
	cr_assert(warnings_with("refuses a send"));
	send_one(a, b, 0, 100);
	await_total(a, b, 1);
}

Test(core, the_udp_core_and_the_udp_link_talk)
{
	struct tern_link_settings core_settings = settings_for(TERN_LINK_CORE, "127.0.0.1");
	struct tern_link_settings udp_settings = settings_for(TERN_LINK_UDP, "127.0.0.1");
	struct node *core = node_open(&core_settings), *udp = node_open(&udp_settings);
	uint32_t size = core->link->max_datagram;

	send_run(udp, &core->dest, 0, 20, size, 100);
	await_total(udp, core, 20);
	send_run(core, &udp->dest, 0, 20, size, 100);
	await_total(core, udp, 20);
	cr_assert_arr_eq(&udp->last.from, &core->link->name, TERN_ADDR_MAX);

	/* The core silently truncates this one. */
	send_one(udp, core, 20, 2 * size);
	await_count(udp, core, &core->empty, 1);
	expect_each_once(core, 20);
}
