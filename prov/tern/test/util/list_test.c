#include "util/list.h"

#include <criterion/criterion.h>

static struct tern_list list, nodes[5];

static void fill(struct tern_list *head, int first, int end)
{
	tern_list_init(head);
	for (int i = first; i < end; i++)
		tern_list_append(head, &nodes[i]);
}

static const char *spell(const struct tern_list *head)
{
	static char text[TERN_COUNT_OF(nodes) + 1];
	char *at = text;

	tern_list_for_each(node, head) {
		cr_assert_eq(node->next->prev, node);
		*at++ = (char)('0' + (node - nodes));
	}
	*at = '\0';
	return text;
}

Test(list, nodes_leave_in_the_order_they_came)
{
	fill(&list, 0, 3);
	for (int i = 0; i < 3; i++)
		cr_assert_eq(tern_list_shift(&list), &nodes[i]);
	cr_assert(tern_list_empty(&list));
}

Test(list, a_walk_may_remove_its_node_even_twice)
{
	fill(&list, 0, 5);
	tern_list_for_each(node, &list) {
		if ((node - nodes) % 2 == 0) {
			tern_list_remove(node);
			tern_list_remove(node);
		}
	}
	cr_assert_str_eq(spell(&list), "13");
}
