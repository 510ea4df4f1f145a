/* Only endpoints with the same job key talk. */
#include "harness/test.h"

#define KEY 1
#define JOB_KEY "the secret of the first job"
#define OTHER_JOB_KEY "the secret of the other job"

static void check_shut_out(struct node *stranger, struct node *member)
{
	void *region = patterned(SMALL, 1), *buf = zeroed(SMALL);
	struct message *receive = post_receive(member, SMALL, 1), *send;
	struct op write = { 0 }, read = { 0 };

	node_expose(member, region, SMALL, REMOTE_ACCESS, KEY);
	stranger->peer = node_insert(stranger, &member->name);
	send = post_send(stranger, SMALL, 1);
	POST(fi_write(stranger->ep, buf, SMALL, NULL, stranger->peer, 0, KEY, &write));
	POST(fi_read(stranger->ep, buf, SMALL, NULL, stranger->peer, 0, KEY, &read));
	AWAIT_ERROR(&send->op, FI_EACCES);
	AWAIT_ERROR(&write, FI_EACCES);
	AWAIT_ERROR(&read, FI_EACCES);
	CHECK(strcasestr(send->op.error_text, "key") && logged(send->op.error_text));
	CHECK(!receive->op.done && node_stats(member).connects == 0);
	CHECK_PATTERN(region, SMALL, 1);
	CHECK_ZERO(buf, SMALL);
}

TEST(a_wrong_key_is_shut_out_and_the_right_one_let_in)
{
	PAIR(a, b, .job_key = JOB_KEY);

	check_shut_out(OPEN(.job_key = OTHER_JOB_KEY), b);
	exchange(a, b);
}

TEST(an_endpoint_with_no_key_is_shut_out)
{
	struct node *member = OPEN(.job_key = JOB_KEY);

	check_shut_out(OPEN(), member);
}

TEST(an_endpoint_with_a_key_does_not_talk_to_one_without)
{
	struct node *keyless = OPEN();

	check_shut_out(OPEN(.job_key = JOB_KEY), keyless);
}

ROLE(member)
{
	exchange_with_peer(node, MEDIUM);
	process_meet(parent);
}

ROLE(outsider)
{
	AWAIT_ERROR(&post_send(node, SMALL, 1)->op, FI_EACCES);
}

TEST(the_key_may_come_from_a_file)
{
	struct node *node = OPEN(.job_key = JOB_KEY);
	struct process *peer;

	set("FI_TERN_AUTH_KEY_FILE", "%s", temporary_file(OTHER_JOB_KEY));
	process_join(START(outsider, node));

	set("FI_TERN_AUTH_KEY_FILE", "%s", temporary_file(JOB_KEY));
	peer = START(member, node);
	exchange_with_peer(node, MEDIUM);
	process_meet(peer);
	process_join(peer);
	CHECK_EQ(node_stats(node).unexpected_msgs, 0);
}
