/* What libfabric added to receiving after 1.17: user ids, and more ways to choose a source. */
#include "harness/test.h"

/* 1.17's headers lack these. */
#define TAGGED_DIRECTED_RECV (UINT64_C(1) << 45)
#define TAGGED_MULTI_RECV (UINT64_C(1) << 46)
#define EXACT_DIRECTED_RECV (UINT64_C(1) << 48)
#define SET_USER_ID_SLOT 10

static int set_user_id(struct node *node, fi_addr_t index, fi_addr_t id)
{
	int (*call)(struct fid_av * av, fi_addr_t index, fi_addr_t id, uint64_t flags);

	CHECK_THAT(node->av->ops->size, >, SET_USER_ID_SLOT * sizeof(call));
	memcpy(&call, (char *)node->av->ops + SET_USER_ID_SLOT * sizeof(call), sizeof(call));
	return call(node->av, index, id, 0);
}

static fi_addr_t source_seen(struct node *from, struct node *to)
{
	struct message *receive = post_receive(to, SMALL, 1);

	AWAIT(&post_send(from, SMALL, 1)->op);
	AWAIT_MESSAGE(receive);
	return receive->op.source;
}

static void need_2x(void)
{
	if (fi_version() < FI_VERSION(2, 0))
		skip("it needs libfabric 2.0");
}

TEST(an_id_given_at_insertion_is_the_source_until_the_address_goes)
{
	struct node *a = OPEN(), *b = OPEN(.caps = FI_SOURCE);
	fi_addr_t index = 0xabcdef012345;

	a->peer = node_insert(a, &b->name);
	CHECK_EQ(fi_av_insert(b->av, a->name.bytes, 1, NULL, FI_AV_USER_ID, NULL), -FI_EINVAL);
	CHECK_EQ(fi_av_insert(b->av, a->name.bytes, 1, &index, FI_AV_USER_ID, NULL), 1);
	CHECK_EQ(index, 0);
	CHECK_EQ(source_seen(a, b), 0xabcdef012345);
	CHECK_EQ(set_user_id(b, index, 1), -FI_EINVAL);
	OK(fi_av_remove(b->av, &index, 1, 0));
	CHECK_EQ(node_insert(b, &a->name), 0);
	CHECK_EQ(source_seen(a, b), 0);
}

TEST(an_address_vector_for_ids_reports_none_until_one_is_set)
{
	PAIR(a, b, .caps = FI_SOURCE | FI_SOURCE_ERR | FI_AV_USER_ID, .av_flags = FI_AV_USER_ID);
	fi_addr_t id = 5;

	CHECK(b->info->domain_attr->caps & FI_AV_USER_ID);
	CHECK_EQ(source_seen(a, b), FI_ADDR_NOTAVAIL);
	OK(set_user_id(b, b->peer, 77));
	CHECK_EQ(source_seen(a, b), 77);
	CHECK_EQ(set_user_id(b, 9, 1), -FI_EINVAL);
	CHECK_EQ(fi_av_insert(b->av, b->name.bytes, 1, &id, FI_AV_USER_ID, NULL), -FI_EBADFLAGS);
}

TEST(tagged_directed_receives_leave_untagged_ones_open_to_all)
{
	need_2x();
	PAIR(a, b, .caps = TAGGED_DIRECTED_RECV);
	fi_addr_t self = node_insert(b, &b->name);
	struct message *own = post_receive_from(b, self, SMALL, 1);
	struct op untagged = { 0 };

	CHECK(!(b->info->caps & FI_DIRECTED_RECV));
	POST(fi_recv(b->ep, NULL, 0, NULL, self, &untagged));
	POST(fi_inject(a->ep, NULL, 0, a->peer));
	AWAIT(&untagged);
	source_seen(a, b);
	CHECK(!own->op.done);
	AWAIT(&post_send_to(b, self, SMALL, 1)->op);
	AWAIT_MESSAGE(own);
}

TEST(exact_directed_receives_need_a_source)
{
	need_2x();
	PAIR(a, b, .caps = EXACT_DIRECTED_RECV);
	struct node *tagged_only = OPEN(.caps = EXACT_DIRECTED_RECV | TAGGED_DIRECTED_RECV);
	struct message *own = post_receive_from(b, node_insert(b, &b->name), SMALL, 1);
	struct message *from_a = post_receive_from(b, b->peer, SMALL, 1);

	CHECK_EQ(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL), -FI_EINVAL);
	CHECK_EQ(fi_trecv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, NULL), -FI_EINVAL);
	CHECK_EQ(fi_trecv(tagged_only->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, NULL), -FI_EINVAL);
	OK(fi_recv(tagged_only->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	AWAIT(&post_send(a, SMALL, 1)->op);
	AWAIT_MESSAGE(from_a);
	CHECK(!own->op.done);
}

TEST(a_tagged_buffer_takes_the_messages_that_match_it)
{
	need_2x();
	struct node *a = OPEN(), *b = OPEN(.caps = TAGGED_MULTI_RECV, .attention = PROGRESS_ONLY);
	struct iovec iov = { zeroed(2 * MEDIUM), 2 * MEDIUM };
	struct fi_msg_tagged msg = { &iov, NULL, 1, FI_ADDR_UNSPEC, 4, 1, &msg, 0 };
	struct op next;

	introduce(a, b);
	CHECK_EQ(fi_trecvmsg(b->ep, &msg, FI_MULTI_RECV | FI_PEEK), -FI_EBADFLAGS);
	AWAIT(&post_send(a, MEDIUM, 4)->op);
	POST(fi_trecvmsg(b->ep, &msg, FI_MULTI_RECV));
	AWAIT(&post_send(a, MEDIUM, 6)->op);
	AWAIT(&post_send(a, MEDIUM, 5)->op);
	for (uint64_t i = 0; i < 2; i++) {
		NEXT_ENTRY(b, &next);
		CHECK_EQ(next.entry.flags, FI_RECV | FI_TAGGED | (i ? FI_MULTI_RECV : 0));
		CHECK(next.entry.tag == 4 + i &&
		      next.entry.buf == (char *)iov.iov_base + i * MEDIUM);
		CHECK_PATTERN(next.entry.buf, MEDIUM, 4 + i);
	}
}
