#include "fixture.h"

#define NO_SUCH_KEY 99

TestSuite(cq, .init = fixture_prepare, .fini = fixture_close);

static void fail_a_write(struct node *node, struct fi_cq_err_entry *error)
{
	cr_assert_ok(fi_write(node->ep, "x", 1, NULL, node->addr, 0, NO_SUCH_KEY, node));
	next_error(node->cq, error);
	cr_assert(error->err == FI_EACCES && error->op_context == node);
}

Test(cq, each_format_writes_its_own_size_and_no_more)
{
	static const size_t sizes[] = {
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};

	fixture_open();
	for (int format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED; format++) {
		struct node a = { .cq = open_cq(format) };
		struct fi_cq_tagged_entry entries[2];

		cr_assert_ok(fi_endpoint(fix.domain, fix.info, &a.ep, NULL));
		cr_assert_ok(fi_ep_bind(a.ep, &fix.av->fid, 0));
		cr_assert_ok(fi_ep_bind(a.ep, &a.cq->fid, FI_TRANSMIT));
		node_enable(&a);
		memset(entries, 0x55, sizeof(entries));
		cr_assert_ok(fi_send(a.ep, "", 0, NULL, a.addr, &a));
		cr_assert_ret(fi_cq_sread(a.cq, entries, 2, NULL, PATIENCE_MS), 1);
		cr_assert_eq(entries[0].op_context, &a);
		cr_assert_neq(((uint8_t *)entries)[sizes[format] - 1], 0x55);
		cr_assert_eq(((uint8_t *)entries)[sizes[format]], 0x55);
		node_close(&a);
	}
}

Test(cq, an_error_names_the_peer_and_the_cause)
{
	struct fi_cq_err_entry error = { 0 };
	char text[256], small[8];
	struct node a;

	fixture_open();
	a = node_open();
	/* The second time, the entry still points at the provider's buffer. */
	for (int i = 0; i < 2; i++) {
		fail_a_write(&a, &error);
		cr_assert_eq(
			fi_cq_strerror(a.cq, error.prov_errno, error.err_data, text, sizeof(text)),
			text);
		cr_assert(strstr(text, "127.0.0.1:") && strstr(text, "no region with that key"),
			  "%s", text);
	}

	error = (struct fi_cq_err_entry){ .err_data = small, .err_data_size = sizeof(small) };
	fail_a_write(&a, &error);
	cr_assert(error.err_data == small && error.err_data_size == sizeof(small));
	cr_assert_str_eq(fi_cq_strerror(a.cq, error.prov_errno, small, NULL, 0), "peer fi");
	node_close(&a);
}

Test(cq, an_old_version_gets_a_short_error_entry)
{
	struct fi_cq_err_entry error = { .err_data = &error, .err_data_size = 12345 };
	struct node a;

	fix.api_version = FI_VERSION(1, 4);
	fixture_open();
	a = node_open();
	fail_a_write(&a, &error);
	cr_assert(error.err_data != &error && error.err_data_size == 12345);
	node_close(&a);
}

Test(cq, an_empty_peek_writes_nothing_through_err_data)
{
	struct fi_cq_err_entry error = { .err_data = (void *)1, .err_data_size = 64 };
	struct node a;

	fixture_open();
	a = node_open();
	cr_assert_ok(fi_trecvmsg(a.ep, &(struct fi_msg_tagged){ .addr = FI_ADDR_UNSPEC }, FI_PEEK));
	next_error(a.cq, &error);
	cr_assert_eq(error.err, FI_ENOMSG);
	cr_assert(fi_cq_strerror(a.cq, error.prov_errno, error.err_data, NULL, 0));
	node_close(&a);
}

Test(cq, an_unknown_source_comes_with_its_address)
{
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
	struct node a, b;

	fix.hints->caps = FI_MSG | FI_SOURCE | FI_SOURCE_ERR;
	fixture_open();
	a = node_open();
	b = node_open();
	cr_assert_ok(fi_av_remove(fix.av, &a.addr, 1, 0));
	for (int i = 0; i < 2; i++)
		cr_assert_ok(fi_recv(b.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	cr_assert_ok(fi_inject(a.ep, "", 0, b.addr));
	next_error(b.cq, &error);
	cr_assert(error.err == FI_EADDRNOTAVAIL &&
		  error.err_data_size == sizeof(struct sockaddr_in));
	cr_assert(strstr(fi_cq_strerror(b.cq, error.prov_errno, error.err_data, NULL, 0),
			 "127.0.0.1:"));

	cr_assert_ret(fi_av_insert(fix.av, error.err_data, 1, &a.addr, 0, NULL), 1);
	cr_assert_ok(fi_inject(a.ep, "", 0, b.addr));
	cr_assert_ret(fi_cq_sreadfrom(b.cq, &entry, 1, &source, NULL, PATIENCE_MS), 1);
	cr_assert_eq(source, a.addr);
	node_close(&a);
	node_close(&b);
}

Test(cq, an_early_signal_ends_one_wait, .timeout = 30)
{
	struct fi_cq_entry entry;
	struct fid_cq *cq;
	struct fid *fid;

	fixture_open();
	cq = open_cq(FI_CQ_FORMAT_CONTEXT);
	fid = &cq->fid;
	cr_assert_ok(fi_cq_signal(cq));
	cr_assert_ret(fi_cq_sread(cq, &entry, 1, NULL, -1), -FI_EAGAIN);
	cr_assert_ok(fi_trywait(fix.fabric, &fid, 1));
	cr_assert_ok(fi_cq_signal(cq));
	cr_assert_ret(fi_trywait(fix.fabric, &fid, 1), -FI_EAGAIN);
	cr_assert_ok(fi_close(fid));
}
