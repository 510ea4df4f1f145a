/* The fault wrapper. The strict core below it neither loses nor reorders. */
#include <stdio.h>

#include "link/faults.h"
#include "strict_core.h"
#include "support.h"

#define COUNT 4000
#define RUN 10

static struct node *a, *b;

TestSuite(faults, .fini = close_nodes);

static void open_pair(struct tern_faults faults)
{
	struct tern_link_settings settings = settings_for(TERN_LINK_CORE, "");

	snprintf(settings.core_provider, sizeof(settings.core_provider), STRICT_CORE);
	b = node_open(&settings);
	settings.faults = faults;
	a = node_open(&settings);
}

static struct node *transfer(struct tern_faults faults)
{
	open_pair(faults);
	for (uint32_t id = 0; id < COUNT; id += RUN) {
		send_run(a, &b->dest, id, RUN, 100, 60);
		while (!node_poll(b).drained)
			;
	}
	node_close(a);
	while (!node_poll(b).drained)
		;
	return b;
}

static uint32_t ids_with_copies(const struct node *node, uint8_t copies)
{
	uint32_t count = 0;

	for (uint32_t id = 0; id < COUNT; id++)
		count += node->copies[id] == copies;
	return count;
}

static uint32_t late_arrivals(const struct node *node)
{
	uint32_t count = 0, highest = 0;

	for (uint32_t i = 0; i < node->total; i++) {
		count += node->order[i] < highest;
		highest = tern_max(highest, node->order[i]);
	}
	return count;
}

static void expect_a_tenth(uint32_t count)
{
	cr_assert(count > COUNT * 0.08 && count < COUNT * 0.12, "%u of %u", count, COUNT);
}

Test(faults, drops_its_share)
{
	transfer((struct tern_faults){ .drop = 0.1 });
	expect_a_tenth(ids_with_copies(b, 0));
	cr_assert_eq(ids_with_copies(b, 2) + late_arrivals(b), 0);
}

Test(faults, duplicates_its_share)
{
	transfer((struct tern_faults){ .dup = 0.1 });
	expect_a_tenth(ids_with_copies(b, 2));
	cr_assert_eq(ids_with_copies(b, 0) + late_arrivals(b), 0);
}

Test(faults, reorders_its_share)
{
	transfer((struct tern_faults){ .reorder = 0.1 });
	expect_a_tenth(late_arrivals(b));
	expect_each_once(b, COUNT);
}

Test(faults, the_seed_decides)
{
	struct node *first = transfer((struct tern_faults){ 0.1, 0.1, 0.1, 7 });
	struct node *again = transfer((struct tern_faults){ 0.1, 0.1, 0.1, 7 });
	struct node *other = transfer((struct tern_faults){ 0.1, 0.1, 0.1, 8 });

	cr_assert_arr_eq(first->copies, again->copies, COUNT);
	cr_assert_arr_neq(first->copies, other->copies, COUNT);
}

Test(faults, a_held_datagram_is_sent_even_if_none_follows)
{
	open_pair((struct tern_faults){ .reorder = 1 });
	send_one(a, b, 0, 100);
	receive_at(a, TERN_SECOND);
	receive_at(a, TERN_SECOND + TERN_FAULTS_HOLD_NS - 1);
	cr_assert_eq(strict_core.sends, 0);
	cr_assert(a->link->backlogged);
	receive_at(a, TERN_SECOND + TERN_FAULTS_HOLD_NS);
	cr_assert_eq(strict_core.sends, 1);
	cr_assert_not(a->link->backlogged);
}

Test(faults, a_full_inner_link_loses_nothing)
{
	open_pair((struct tern_faults){ .dup = 1 });
	strict_core.busy_sends = 10;
	send_run(a, &b->dest, 0, 40, 100, 60);
	a->link->ops->forget(a->link, &b->dest);
	await_total(a, b, 80);
	for (uint32_t i = 0; i < 80; i++)
		cr_assert_eq(b->order[i], i / 2);
	cr_assert_eq(strict_core.addresses, 0);
}
