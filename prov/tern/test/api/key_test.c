#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixture.h"

static struct node open_with_key(const char *key)
{
	struct node node;

	fix.info->ep_attr->auth_key = (uint8_t *)key;
	fix.info->ep_attr->auth_key_size = strlen(key);
	node = node_open();
	fix.info->ep_attr->auth_key = NULL;
	fix.info->ep_attr->auth_key_size = 0;
	return node;
}

Test(key, a_file_and_an_auth_key_with_the_same_text_agree, .fini = fixture_close)
{
	char path[] = "/tmp/tern-key-XXXXXX";
	struct fi_cq_err_entry error = { 0 };
	struct node from_file, same, other;
	int fd = mkstemp(path);

	cr_assert_gt(dprintf(fd, "\xef\xbb\xbfsecret\r\n"), 0);
	close(fd);
	setenv("FI_TERN_AUTH_KEY_FILE", path, 1);
	fixture_open();
	unlink(path);
	from_file = node_open();
	same = open_with_key("secret");
	other = open_with_key("Secret");

	cr_assert_ok(fi_send(same.ep, "", 0, NULL, from_file.addr, &same));
	cr_assert_eq(next_entry(same.cq).op_context, &same);
	cr_assert_ok(fi_send(other.ep, "", 0, NULL, from_file.addr, NULL));
	next_error(other.cq, &error);
	cr_assert_eq(error.err, FI_EACCES);
	cr_assert(logged("wrong key"));
	node_close(&from_file);
	node_close(&same);
	node_close(&other);
}

Test(key, a_file_that_others_can_read_draws_a_warning, .fini = fixture_close)
{
	static const mode_t modes[] = { 0600, 0640, 0604 };
	char path[] = "/tmp/tern-key-XXXXXX";
	int fd = mkstemp(path);

	cr_assert_gt(dprintf(fd, "secret"), 0);
	setenv("FI_TERN_AUTH_KEY_FILE", path, 1);
	fixture_open();
	for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++) {
		struct fid_domain *domain;

		cr_assert_ok(fchmod(fd, modes[i]));
		cr_assert_ok(fi_domain(fix.fabric, fix.info, &domain, NULL));
		cr_expect_eq(logged("other users can read"), i > 0);
		cr_assert_ok(fi_close(&domain->fid));
	}
	close(fd);
	unlink(path);
}
