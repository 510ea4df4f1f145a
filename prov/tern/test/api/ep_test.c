#include <rdma/fi_collective.h>

#include "fixture.h"
#include "ops/limits.h"

TestSuite(ep, .init = fixture_open, .fini = fixture_close);

Test(ep, enabling_needs_its_bindings_and_ends_binding)
{
	struct fid_cq *cq = open_cq(FI_CQ_FORMAT_MSG);
	struct fid_ep *ep;

	cr_assert_ok(fi_endpoint(fix.domain, fix.info, &ep, NULL));
	cr_assert_ret(fi_inject(ep, "", 0, 0), -FI_EOPBADSTATE);
	cr_assert_ret(fi_enable(ep), -FI_ENOAV);
	cr_assert_ok(fi_ep_bind(ep, &fix.av->fid, 0));
	cr_assert_ret(fi_ep_bind(ep, &fix.av->fid, 0), -FI_EINVAL);
	cr_assert_ret(fi_enable(ep), -FI_ENOCQ);
	cr_assert_ret(fi_ep_bind(ep, &cq->fid, FI_RECV | FI_PEEK), -FI_EBADFLAGS);
	cr_assert_ok(fi_ep_bind(ep, &cq->fid, FI_RECV));
	cr_assert_ok(fi_enable(ep));
	cr_assert_ret(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT), -FI_EOPBADSTATE);

	cr_assert_ret(fi_close(&cq->fid), -FI_EBUSY);
	cr_assert_ret(fi_close(&fix.av->fid), -FI_EBUSY);
	cr_assert_ret(fi_close(&fix.domain->fid), -FI_EBUSY);
	cr_assert_ret(fi_close(&fix.fabric->fid), -FI_EBUSY);
	node_close(&(struct node){ .ep = ep, .cq = cq });
}

Test(ep, bad_posts_give_their_code_and_a_reason)
{
	struct iovec iov[TERN_IOV_LIMIT + 1] = { 0 };
	char buf[TERN_ATOMIC_SIZE + 1] = { 0 };
	struct node a = node_open();

	cr_assert_ret(fi_send(a.ep, buf, 1, NULL, 77, NULL), -FI_EINVAL);
	cr_assert(logged("no address 77"));
	cr_assert_ret(fi_sendv(a.ep, iov, NULL, TERN_IOV_LIMIT + 1, a.addr, NULL), -FI_EINVAL);
	cr_assert(logged("iov_limit"));
	cr_assert_ret(fi_inject(a.ep, buf, TERN_INJECT_SIZE + 1, a.addr), -FI_EMSGSIZE);
	cr_assert(logged("129 bytes"));
	cr_assert_ret(fi_sendmsg(a.ep, &(struct fi_msg){ 0 }, FI_TRIGGER), -FI_EBADFLAGS);
	cr_assert_ret(fi_trecvmsg(a.ep, &(struct fi_msg_tagged){ 0 }, FI_MULTI_RECV),
		      -FI_EBADFLAGS);
	cr_assert_ret(fi_writemsg(a.ep, NULL, 0), -FI_EINVAL);
	cr_assert_ret(fi_readv(a.ep, NULL, NULL, 1, a.addr, 0, 0, NULL), -FI_EINVAL);
	cr_assert_ret(fi_atomic(a.ep, buf, 1, NULL, a.addr, 0, 0, FI_FLOAT, FI_BOR, NULL),
		      -FI_EOPNOTSUPP);
	cr_assert_ret(fi_atomic(a.ep, buf, sizeof(buf), NULL, a.addr, 0, 0, FI_UINT8, FI_SUM, NULL),
		      -FI_EMSGSIZE);
	cr_assert_ret(
		fi_inject_atomic(a.ep, buf, TERN_INJECT_SIZE + 1, a.addr, 0, 0, FI_UINT8, FI_SUM),
		-FI_EMSGSIZE);
	/* In bytes, this count wraps to 8. */
	cr_assert_ret(
		fi_atomic(a.ep, buf, SIZE_MAX / 8 + 2, NULL, a.addr, 0, 0, FI_UINT64, FI_SUM, NULL),
		-FI_EMSGSIZE);
	node_close(&a);
}

static void assert_filled(const void *table)
{
	size_t size = *(const size_t *)table;

	for (size_t offset = sizeof(size); offset < size; offset += sizeof(void *))
		cr_assert(*(void *const *)((const char *)table + offset), "slot at %zu", offset);
}

Test(ep, what_is_missing_says_so_instead_of_crashing)
{
	struct node a = node_open();
	const void *tables[] = { fix.fabric->ops, fix.domain->ops, fix.domain->mr, fix.av->ops,
				 a.cq->ops,	  a.ep->fid.ops,   a.ep->ops,	   a.ep->cm,
				 a.ep->msg,	  a.ep->tagged,	   a.ep->rma,	   a.ep->atomic,
				 a.ep->collective };
	struct fid_pep *passive;
	struct fid_cq *cq;

	for (size_t i = 0; i < sizeof(tables) / sizeof(*tables); i++)
		assert_filled(tables[i]);
	cr_assert_ret(fi_barrier(a.ep, 0, NULL), -FI_ENOSYS);
	cr_assert(logged("fi_barrier"));
	cr_assert_ret(fi_shutdown(a.ep, 0), -FI_ENOSYS);
	cr_assert_ret(fi_passive_ep(fix.fabric, fix.info, &passive, NULL), -FI_ENOSYS);
	cr_assert_ret(fi_cq_open(fix.domain, &(struct fi_cq_attr){ .wait_obj = FI_WAIT_POLLFD },
				 &cq, NULL),
		      -FI_ENOSYS);
	node_close(&a);
}

Test(ep, options)
{
	size_t value = 1000, len = 1;
	struct node a = node_open();

	cr_assert_ok(fi_setopt(&a.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value,
			       sizeof(value)));
	value = 0;
	cr_assert_ret(fi_getopt(&a.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &len),
		      -FI_ETOOSMALL);
	cr_assert_ok(fi_getopt(&a.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &len));
	cr_assert_eq(value, 1000);
	cr_assert_ret(fi_setopt(&a.ep->fid, FI_OPT_ENDPOINT, 9999, &value, len), -FI_ENOPROTOOPT);
	node_close(&a);
}

Test(ep, the_name_can_be_set_until_it_is_enabled)
{
	struct sockaddr_in name = ipv4("192.0.2.1", 0), found;
	struct node a = node_create(0);
	size_t len = 0;

	cr_assert_ret(fi_getname(&a.ep->fid, NULL, &len), -FI_ETOOSMALL);
	cr_assert_ret(fi_setname(&a.ep->fid, &name, len), -FI_EADDRNOTAVAIL);
	name = ipv4("127.0.0.5", 0);
	cr_assert_ok(fi_setname(&a.ep->fid, &name, len));
	node_enable(&a);
	cr_assert_ok(fi_getname(&a.ep->fid, &found, &len));
	cr_assert(found.sin_addr.s_addr == name.sin_addr.s_addr && found.sin_port);
	cr_assert_ret(fi_setname(&a.ep->fid, &name, len), -FI_EOPBADSTATE);
	node_close(&a);
}

Test(ep, selective_completion_follows_the_default_flags)
{
	struct node a = node_create(FI_SELECTIVE_COMPLETION), b = node_open();
	uint64_t flags = FI_TRANSMIT | FI_COMPLETION;
	int silent, reported;

	node_enable(&a);
	cr_assert_ok(fi_send(a.ep, "", 0, NULL, b.addr, &silent));
	cr_assert_ok(fi_control(&a.ep->fid, FI_SETOPSFLAG, &flags));
	cr_assert_ok(fi_send(a.ep, "", 0, NULL, b.addr, &reported));
	cr_assert_eq(next_entry(a.cq).op_context, &reported);
	cr_assert_ret(fi_cq_read(a.cq, NULL, 0), -FI_EAGAIN);
	flags = FI_TRANSMIT;
	cr_assert_ok(fi_control(&a.ep->fid, FI_GETOPSFLAG, &flags));
	cr_assert_eq(flags, FI_COMPLETION);
	node_close(&a);
	node_close(&b);
}

/* The DSCP of the socket that has the endpoint's name. */
static int dscp_of(uint32_t tclass)
{
	struct sockaddr_in name, bound;
	size_t name_len = sizeof(name);
	int tos = -1;
	struct node a;

	fix.info->tx_attr->tclass = tclass;
	a = node_open();
	cr_assert_ok(fi_getname(&a.ep->fid, &name, &name_len));
	for (int fd = 0; fd < 256; fd++)
		if (!getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){ sizeof(bound) }) &&
		    !memcmp(&bound, &name, sizeof(name)))
			cr_assert_ok(getsockopt(fd, IPPROTO_IP, IP_TOS, &tos,
						&(socklen_t){ sizeof(tos) }));
	node_close(&a);
	return tos >> 2;
}

Test(tclass, overrides_the_dscp_setting, .fini = fixture_close)
{
	struct fid_ep *ep;

	setenv("FI_TERN_DSCP", "26", 1);
	fixture_open();
	cr_assert_ret(dscp_of(FI_TC_UNSPEC), 26);
	cr_assert_ret(dscp_of(FI_TC_BULK_DATA), 10);
	cr_assert_ret(dscp_of(fi_tc_dscp_set(63)), 63);
	fix.info->tx_attr->tclass = fi_tc_dscp_set(64);
	cr_assert_ret(fi_endpoint(fix.domain, fix.info, &ep, NULL), -FI_EINVAL);
}
