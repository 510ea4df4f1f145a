#include <criterion/criterion.h>
#include <sodium.h>

#include "sim/script.h"
#include "transport/session.h"

struct end {
	struct tern_auth auth;
	struct tern_ephemeral ephemeral;
	struct tern_party party;
};

static uint64_t read_secret(void *cursor)
{
	return tern_get(cursor, 8);
}

static void from_hex(uint8_t bytes[32], const char *hex)
{
	cr_assert_eq(sodium_hex2bin(bytes, 32, hex, strlen(hex), NULL, NULL, NULL), 0);
}

static void expect_hex(const uint8_t *bytes, const char *hex)
{
	char text[65];

	cr_assert_str_eq(sodium_bin2hex(text, sizeof(text), bytes, 32), hex);
}

static struct end make_end(const char *secret_hex, uint64_t id)
{
	struct end end = { .party = { id, id + 100, { .ciphers = SIM_ALL_CIPHERS } } };
	uint8_t secret[32];
	const uint8_t *cursor = secret;

	cr_assert_geq(sodium_init(), 0);
	from_hex(secret, secret_hex);
	tern_auth_init(&end.auth, "job", 3);
	tern_session_draw(&end.ephemeral, read_secret, &cursor);
	memcpy(end.party.share.public_key, end.ephemeral.public_key, TERN_PUBLIC_KEY_SIZE);
	return end;
}

/* The key pairs of RFC 7748, section 6.1. */
static struct end alice(void)
{
	return make_end("77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a", 1);
}

static struct end bob(void)
{
	return make_end("5dab087e624a8a4b79e17f8b83800ee66f3bb1292618b6fd1c2f8b27ff88e0eb", 2);
}

static struct tern_session agree(const struct end *ours, const struct end *theirs)
{
	struct tern_session session;

	cr_assert(tern_session_agree(&session, &ours->auth, &ours->ephemeral, &ours->party,
				     &theirs->party));
	return session;
}

static void expect_key(const struct tern_session *session, uint8_t side, uint64_t counter,
		       const char *hex)
{
	struct tern_cipher_key key;

	tern_session_key(session, tern_cipher_find(TERN_CIPHER_CHACHA20_POLY1305), side, counter,
			 &key);
	expect_hex(key.bytes, hex);
}

/* The secret and the keys were worked out from docs/security.md with Python's hashlib. */
Test(session, both_ends_follow_the_documented_schedule)
{
	struct end a = alice(), b = bob();
	struct tern_session ours = agree(&a, &b), theirs = agree(&b, &a);

	expect_hex(a.ephemeral.public_key,
		   "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a");
	expect_hex(b.ephemeral.public_key,
		   "de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f");
	expect_hex(ours.secret, "223ba7f61e5b91ba93686555bbffc663620156eb5b561102e0c8ac386b20ae8a");
	cr_assert_arr_eq(ours.secret, theirs.secret, sizeof(ours.secret));
	cr_assert(!ours.tx_side && ours.rx_side && theirs.tx_side && !theirs.rx_side);
	expect_key(&ours, 0, (1 << 22) - 1,
		   "b8e08e95332d5c394272649b11f626dd8a37815611c7e57fe90cbcf6b9a3a414");
	expect_key(&ours, 0, 1 << 22,
		   "62a4aadff00f735ecd73286a7c3138f84e94fe17286829978fb614f42d43a797");
	expect_key(&ours, 1, 1 << 22,
		   "c3a1ff953b557d16b9a5fae3292e832a5b222231afab40b926f85737cd05532f");
}

Test(session, a_public_key_of_low_order_is_refused)
{
	struct end a = alice();
	struct tern_party zero = { 0 };
	struct tern_session session;

	cr_assert_not(tern_session_agree(&session, &a.auth, &a.ephemeral, &a.party, &zero));
}
