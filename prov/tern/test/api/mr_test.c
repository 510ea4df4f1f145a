#include "fixture.h"
#include "util/compat.h"

TestSuite(mr, .init = fixture_prepare, .fini = fixture_close);

static char memory[16];

static int reg(uint64_t access, uint64_t key, struct fid_mr **mr)
{
	return fi_mr_reg(fix.domain, memory, sizeof(memory), access, 0, key, 0, mr, NULL);
}

Test(mr, only_keys_that_peers_use_must_differ)
{
	struct fid_mr *remote, *local, *refused;

	fixture_open();
	cr_assert_ok(reg(FI_REMOTE_READ, 5, &remote));
	cr_assert_ok(reg(FI_SEND, 5, &local));
	cr_assert_ret(reg(FI_REMOTE_WRITE, 5, &refused), -FI_ENOKEY);
	cr_assert_ret(reg(FI_REMOTE_WRITE, FI_KEY_NOTAVAIL, &refused), -FI_EKEYREJECTED);
	cr_assert_ret(fi_mr_regv(fix.domain, (struct iovec[5]){ 0 }, 5, 0, 0, 6, 0, &refused, NULL),
		      -FI_EINVAL);
	cr_assert_eq(fi_mr_key(remote), 5);
	cr_assert_ok(fi_close(&remote->fid));
	cr_assert_ok(fi_close(&local->fid));
}

Test(mr, the_basic_mode_has_virtual_addresses_and_our_keys)
{
	struct fid_mr *first, *second;
	struct fid_cntr *cntr;
	struct node a;

	fix.api_version = FI_VERSION(1, 4);
	fix.hints->domain_attr->mr_mode = TERN_MR_BASIC;
	fixture_open();
	a = node_open();
	cntr = open_cntr();
	cr_assert_ok(reg(FI_REMOTE_WRITE, 0, &first));
	cr_assert_ok(reg(FI_REMOTE_WRITE, 0, &second));
	cr_assert_ok(fi_mr_bind(second, &cntr->fid, FI_REMOTE_WRITE));
	cr_assert_ok(
		fi_inject_write(a.ep, "x", 1, a.addr, (uintptr_t)&memory[3], fi_mr_key(second)));
	cr_assert_ok(fi_cntr_wait(cntr, 1, PATIENCE_MS));
	cr_assert_eq(memory[3], 'x');

	cr_assert_ret(fi_close(&cntr->fid), -FI_EBUSY);
	cr_assert_ok(fi_close(&first->fid));
	cr_assert_ok(fi_close(&second->fid));
	cr_assert_ok(fi_close(&cntr->fid));
	node_close(&a);
}
