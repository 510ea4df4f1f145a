/* FI_ADDR_STR. */
#include "harness/test.h"

static const char *text_of(const struct node *node)
{
	return (const char *)node->name.bytes;
}

TEST(strings_name_endpoints_and_interwork_with_the_native_format)
{
	struct node *a = OPEN(.addr_format = FI_ADDR_STR), *b = OPEN();
	char native[FI_TERN_ADDRESS_MAX], found[FI_TERN_ADDRESS_MAX];
	const char *names[] = { "localhost", NULL, native };
	size_t len = sizeof(native);
	fi_addr_t indices[3];

	CHECK_EQ(a->name.len, strlen(text_of(a)) + 1);
	CHECK(fi_av_straddr(b->av, b->name.bytes, native, &len));
	CHECK_EQ(fi_av_insert(a->av, names, 3, indices, 0, NULL), 1);
	CHECK(indices[0] == FI_ADDR_NOTAVAIL && indices[1] == FI_ADDR_NOTAVAIL);
	a->peer = indices[2];
	CHECK_EQ(fi_av_insertsvc(b->av, text_of(a), NULL, &b->peer, 0, NULL), 1);
	exchange(a, b);

	len = sizeof(found);
	OK(fi_av_lookup(a->av, a->peer, found, &len));
	CHECK(!strcmp(found, native) && len == strlen(native) + 1);
	CHECK(!strcmp(fi_av_straddr(a->av, native, memset(found, 0, len), &len), native));
}

TEST(strings_may_also_follow_one_another)
{
	PAIR(a, b, .addr_format = FI_ADDR_STR);
	char packed[2 * FI_NAME_MAX] = "";
	fi_addr_t indices[2];

	memcpy(packed, a->name.bytes, a->name.len);
	memcpy(packed + FI_NAME_MAX, b->name.bytes, b->name.len);
	CHECK_EQ(fi_av_insert(a->av, packed, 2, indices, 0, NULL), 2);
	a->peer = indices[1];
	exchange(a, b);
}

TEST(an_unknown_sender_is_reported_as_a_string)
{
	struct node *a = OPEN(.addr_format = FI_ADDR_STR);
	struct node *b = OPEN(.addr_format = FI_ADDR_STR, .caps = FI_SOURCE | FI_SOURCE_ERR);
	struct message *receive = post_receive(b, SMALL, 1);

	a->peer = node_insert(a, &b->name);
	AWAIT(&post_send(a, SMALL, 1)->op);
	AWAIT_ERROR(&receive->op, FI_EADDRNOTAVAIL);
	CHECK(!strcmp(receive->op.entry.err_data, text_of(a)));
	CHECK(strstr(receive->op.error_text, text_of(a)));
}

TEST_WITH(UDP_LINK, a_string_chooses_an_endpoints_address)
{
	struct node *first = OPEN(.addr_format = FI_ADDR_STR);
	struct name name = first->name;

	node_close(first);
	CHECK(same_name(&OPEN(.addr_format = FI_ADDR_STR, .name = name)->name, &name));
}
