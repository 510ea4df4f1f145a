/* FI_TERN_ENCRYPT: who encrypts, and who is refused. */
#include <stdlib.h>

#include "harness/test.h"

#define JOB_KEY "the secret of the job"

static struct node *open_with(const char *encrypt)
{
	set("FI_TERN_ENCRYPT", "%s", encrypt);
	return OPEN(.job_key = JOB_KEY);
}

static bool encrypts(const struct node *node)
{
	struct fi_tern_peer_stats stats = node_peer_stats(node);

	if (!strcmp(stats.cipher, "none"))
		return false;
	CHECK(!strcmp(stats.cipher, "aes-256-gcm") || !strcmp(stats.cipher, "chacha20-poly1305"));
	return true;
}

static void check_pair(const char *first, const char *second, bool encrypted)
{
	struct node *a = open_with(first), *b = open_with(second);

	introduce(a, b);
	exchange(a, b);
	CHECK_EQ(encrypts(a), encrypted);
	CHECK_EQ(encrypts(b), encrypted);
	CHECK_EQ(node_stats(a).drop_auth + node_stats(b).drop_auth, 0);
}

TEST_WITH(SHORT, endpoints_with_a_key_encrypt_unless_one_has_it_off)
{
	check_pair("auto", "auto", true);
	check_pair("on", "auto", true);
	check_pair("auto", "off", false);
	check_pair("off", "auto", false);
}

static void check_refused(struct node *node, const char *why)
{
	struct message *send = post_send(node, SMALL, 1);

	AWAIT_ERROR(&send->op, FI_EACCES);
	CHECK(strstr(send->op.error_text, why) && strstr(send->op.error_text, "FI_TERN_ENCRYPT"));
	CHECK_EQ(node_stats(node).connects, 0);
}

TEST(on_refuses_a_peer_that_does_not_encrypt_and_both_say_so)
{
	struct node *strict = open_with("on"), *lax = open_with("off");

	introduce(strict, lax);
	check_refused(strict, "does not encrypt");
	check_refused(lax, "requires encryption");
}

TEST(on_without_a_key_enables_no_endpoint)
{
	struct node *node;
	struct fi_info *keyless;
	struct fid_ep *ep;

	OK(unsetenv("FI_TERN_AUTH_KEY_FILE"));
	node = open_with("on");
	OK(node_getinfo(&node->options, &keyless));
	OK(fi_endpoint(node->domain, keyless, &ep, NULL));
	OK(fi_ep_bind(ep, &node->av->fid, 0));
	OK(fi_ep_bind(ep, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK_EQ(fi_enable(ep), -FI_ENOKEY);
	CHECK(logged("FI_TERN_ENCRYPT=on needs a job key"));
	OK(fi_close(&ep->fid));
	fi_freeinfo(keyless);
}
