/* The verbs link's settings and its recovery, on the two devices that scripts/soft-roce makes. */
#include <errno.h>
#include <rdma/fabric.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "link/ib_name.h"
#include "link/verbs/verbs.h"
#include "support.h"
#include "wrap.h"

static struct node *a, *b;

/* What the link has asked of the driver. */
static struct {
	struct ibv_ah_attr address;
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *first,
			 struct ibv_send_wr **refused);
	unsigned posts, sends, inline_sends, signalled_sends;
	unsigned full_posts; /* how many of the next posts find room for one send only */
	bool channel_dead;
	sem_t *lookup_ends;  /* unless NULL, the next lookup waits for this */
	bool reset_is_error; /* as on irdma */
} driver;

WRAP(int, ibv_get_cq_event, struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context)
{
	errno = EIO;
	return driver.channel_dead ? -1 : __real_ibv_get_cq_event(channel, cq, context);
}

WRAP(int, ibv_modify_qp, struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (driver.reset_is_error && attr->qp_state == IBV_QPS_RESET)
		attr->qp_state = IBV_QPS_ERR;
	return __real_ibv_modify_qp(qp, attr, mask);
}

WRAP(struct ibv_ah *, ibv_create_ah, struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	sem_t *ends = __atomic_exchange_n(&driver.lookup_ends, NULL, __ATOMIC_SEQ_CST);

	driver.address = *attr;
	if (ends)
		sem_wait(ends);
	return __real_ibv_create_ah(pd, attr);
}

static int watch_post(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **refused)
{
	struct ibv_send_wr *rest = first->next;

	if (driver.full_posts && rest) {
		driver.full_posts--;
		first->next = NULL;
		cr_assert_eq(driver.post_send(qp, first, refused), 0);
		*refused = rest;
		return ENOMEM;
	}
	driver.posts++;
	for (const struct ibv_send_wr *send = first; send; send = send->next) {
		driver.sends++;
		driver.inline_sends += !!(send->send_flags & IBV_SEND_INLINE);
		driver.signalled_sends += !!(send->send_flags & IBV_SEND_SIGNALED);
	}
	return driver.post_send(qp, first, refused);
}

static void watch_posts(struct node *node)
{
	struct ibv_context_ops *ops = &tern_verbs_of(node->link)->qp->context->ops;

	driver.post_send = ops->post_send;
	ops->post_send = watch_post;
}

static void open_pair(void)
{
	struct tern_link_settings first = settings_for(TERN_LINK_VERBS, "rxe0");
	struct tern_link_settings second = settings_for(TERN_LINK_VERBS, "rxe1");

	if (!getenv("TERN_SOFT_ROCE"))
		cr_skip_test("needs the devices of scripts/soft-roce");
	a = node_open(&first);
	b = node_open(&second);
}

TestSuite(soft_roce, .init = open_pair, .fini = close_nodes);

static const char *first_name(const struct tern_link_settings *settings)
{
	static char text[TERN_DEVICE_NAME_MAX];
	struct tern_device *devices;
	size_t count;

	if (tern_device_list(settings, &devices, &count))
		return "none";
	tern_device_format(&devices[0], &devices[0].addr, text, sizeof(text));
	free(devices);
	return text;
}

Test(soft_roce, the_gid_is_routable_unless_a_setting_says_otherwise)
{
	static const char *const aliases[] = { "rxe1", "rxe1:1", "roce1", "10.98.0.2" };
	struct tern_link_settings settings;

	for (size_t i = 0; i < TERN_COUNT_OF(aliases); i++) {
		settings = settings_for(TERN_LINK_VERBS, aliases[i]);
		cr_assert_str_eq(first_name(&settings),
				 "fi_addr_ib_ud://::ffff:10.98.0.2:0/0/ffff/0");
	}
	settings = settings_for(TERN_LINK_VERBS, "");
	settings.gid_index = 0;
	settings.pkey = 0x7fff;
	cr_assert(strstr(first_name(&settings), "//fe80::"));
	settings.pkey = 5;
	cr_assert_str_eq(first_name(&settings), "none");
	cr_assert_gt(warnings_with("FI_TERN_PKEY"), 0);
	settings.gid_index = 99;
	cr_assert_str_eq(first_name(&settings), "none");
	cr_assert_gt(warnings_with("FI_TERN_GID_INDEX"), 0);
}

Test(soft_roce, verbs_devices_follow_the_udp_ones)
{
	struct tern_link_settings settings = settings_for(TERN_LINK_ANY, "");
	struct tern_device *devices;
	size_t count;

	cr_assert_eq(tern_device_list(&settings, &devices, &count), 0);
	cr_assert(count > 3 && devices[count - 3].loopback);
	cr_assert(devices[count - 2].addr_format == FI_ADDR_IB_UD);
	free(devices);
}

/* Sends until a datagram with this id arrives, polling both sides as the transport would. */
static void get_through(struct node *from, struct node *to, uint32_t id)
{
	for (; !to->copies[id]; be_patient()) {
		send_one(from, to, id, 100);
		usleep(10000);
		node_poll(from);
		node_poll(to);
	}
}

Test(soft_roce, datagrams_cross_between_devices)
{
	send_run(a, &b->dest, 0, 100, a->link->max_datagram, 100);
	await_total(a, b, 100);
	expect_each_once(b, 100);
}

Test(soft_roce, sends_are_chained_seldom_signalled_and_inline_if_small)
{
	watch_posts(a);
	send_run(a, &b->dest, 0, 32, 1000, 40);
	await_total(a, b, 32);
	cr_assert(driver.posts == 1 && driver.sends == 32 && driver.inline_sends == 1);
	cr_assert(driver.signalled_sends >= 1 && driver.signalled_sends <= 4);
}

Test(soft_roce, a_full_send_queue_is_retried_in_order)
{
	watch_posts(a);
	driver.full_posts = 10;
	send_run(a, &b->dest, 0, 100, 500, 500);
	await_total(a, b, 100);
	cr_assert(!driver.full_posts && !a->link->send_errors);
	for (uint32_t i = 0; i < 100; i++)
		cr_assert_eq(b->order[i], i);
}

Test(soft_roce, the_traffic_class_and_service_level_reach_the_address_handle)
{
	struct tern_link_settings settings = settings_for(TERN_LINK_VERBS, "rxe0");

	settings.verbs_traffic_class = 104;
	get_through(node_open(&settings), b, 0);
	cr_assert(driver.address.is_global && driver.address.grh.traffic_class == 104);
	cr_assert_eq(driver.address.sl, 3);
	settings.service_level = 0;
	b->dest.route = 0; /* it was the other sender's */
	get_through(node_open(&settings), b, 1);
	cr_assert_eq(driver.address.sl, 0);
}

/* Soft-RoCE refuses what an InfiniBand port would be asked for, so only the request is checked. */
Test(soft_roce, on_infiniband_a_lid_suffices_within_the_subnet)
{
	union tern_ib_name name = { b->link->name };
	struct tern_dest near = { 0 }, far = { 0 };

	a->domain->device.private[TERN_VERBS_ALWAYS_GLOBAL] = false;
	name.lid = 7;
	name.service_level = 3;
	near.addr = name.addr;
	send_run(a, &near, 0, 1, 100, 100);
	cr_assert(driver.address.dlid == 7 && driver.address.sl == 3 && !driver.address.is_global);
	name.lid = 8;
	name.gid.s6_addr[0] = 0xfd;
	far.addr = name.addr;
	for (; driver.address.dlid != 8; be_patient())
		send_run(a, &far, 0, 1, 100, 100);
	cr_assert(driver.address.is_global);
}

Test(soft_roce, the_verbs_core_and_the_verbs_link_talk)
{
	struct tern_link_settings settings = settings_for(TERN_LINK_CORE, "rxe0");
	struct node *core;

	snprintf(settings.core_provider, sizeof(settings.core_provider), "verbs");
	core = node_open(&settings);
	send_run(core, &b->dest, 0, 20, 1000, 100);
	await_total(core, b, 20);
	send_run(b, &core->dest, 0, 20, 1000, 100);
	await_total(b, core, 20);
}

Test(soft_roce, a_queue_pair_in_error_comes_back_under_its_name)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	for (uint32_t round = 0; round < 3; round++) {
		send_run(a, &b->dest, 100, 5, 500, 500);
		cr_assert_eq(ibv_modify_qp(tern_verbs_of(a->link)->qp, &attr, IBV_QP_STATE), 0);
		send_run(a, &b->dest, 100, 300, 500, 500);
		get_through(a, b, round);
		get_through(b, a, round);
	}
	cr_assert_gt(a->link->send_errors, 0);
	cr_assert_gt(warnings_with("resetting the queue pair on rxe0:1"), 0);
}

Test(soft_roce, a_link_opens_on_a_device_that_cannot_reset_a_queue_pair)
{
	struct tern_link_settings settings = settings_for(TERN_LINK_VERBS, "rxe0");

	driver.reset_is_error = true;
	get_through(node_open(&settings), b, 0);
}

/* As with a removed device, the channel stays ready and reading it fails. */
Test(soft_roce, a_dead_channel_lets_us_sleep)
{
	driver.channel_dead = true;
	cr_assert(b->link->ops->arm(b->link));
	send_one(a, b, 0, 100);
	await_total(a, b, 1);
	cr_assert(is_readable(b->link->fd, 30000));
	cr_assert(b->link->ops->arm(b->link));
	cr_assert_not(is_readable(b->link->fd, 0));
}

Test(soft_roce, a_port_that_goes_down_is_loss)
{
	get_through(a, b, 0);
	ip("-n wire link set wire0 down");
	send_run(a, &b->dest, 1000, 1000, 500, 500);
	ip("-n wire link set wire0 up");
	get_through(a, b, 1);
	get_through(b, a, 1);
	cr_assert_eq(b->copies[1000], 0);
}

Test(soft_roce, a_peer_without_a_route_is_loss)
{
	struct tern_dest nowhere = { 0 };

	cr_assert_eq(tern_device_resolve(&a->device,
					 "fi_addr_ib_ud://::ffff:10.98.0.99:20/0/ffff/0", NULL, 0,
					 NULL, &nowhere.addr),
		     0);
	send_run(a, &nowhere, 0, 3, 100, 100);
	cr_assert_eq(a->link->send_errors, 3);
	cr_assert_eq(warnings_with("has no route to"), 1);
	get_through(a, b, 0);
}

Test(soft_roce, a_slow_lookup_holds_up_no_other_peer)
{
	static sem_t ends;

	get_through(a, b, 0);
	sem_init(&ends, 0, 0);
	driver.lookup_ends = &ends;
	neighbours_of(a)->patience_ns = TERN_MS;
	send_one(a, a, 1, 100);
	get_through(a, b, 2);
	node_poll(a);
	cr_assert_eq(a->copies[1], 0);
	sem_post(&ends);
	get_through(a, a, 1);
}
