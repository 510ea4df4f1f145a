#include <criterion/criterion.h>
#include <sodium.h>
#if TERN_HAVE_IPSEC_MB
#include <intel-ipsec-mb.h>
#endif

#include "sim/cipher.h"
#include "sim/world.h"

struct vector {
	const char *key, *nonce, *associated, *plain, *sealed, *tag;
};

/* Test case 16 of McGrew and Viega, "The Galois/Counter Mode of Operation". */
static const struct vector aes = {
	"feffe9928665731c6d6a8f9467308308feffe9928665731c6d6a8f9467308308",
	"cafebabefacedbaddecaf888",
	"feedfacedeadbeeffeedfacedeadbeefabaddad2",
	"d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
	"1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39",
	"522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa"
	"8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662",
	"76fc6ece0f4e1768cddf8853bb2d551b",
};

/* RFC 8439, section 2.8.2. */
static const struct vector chacha = {
	"808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9f",
	"070000004041424344454647",
	"50515253c0c1c2c3c4c5c6c7",
	"4c616469657320616e642047656e746c656d656e206f662074686520636c617373206f66202739393a204966"
	"204920636f756c64206f6666657220796f75206f6e6c79206f6e652074697020666f72207468652066757475"
	"72652c2073756e73637265656e20776f756c642062652069742e",
	"d31a8d34648e60db7b86afbc53ef7ec2a4aded51296e08fea9e2b5a736ee62d63dbea45e8ca9671282fafb69"
	"da92728b1a71de0a9e060b2905d6a5b67ecd3b3692ddbd7f2d778b8c9803aee328091b58fab324e4fad67594"
	"5585808b4831d7bc3ff4def08e4b7a9de576d26586cec64b6116",
	"1ae10b594f09e26a7e902ecbd0600691",
};

static void start(void)
{
	cr_assert_geq(sodium_init(), 0);
}

TestSuite(cipher, .init = start);

static size_t from_hex(uint8_t *bytes, size_t size, const char *hex)
{
	size_t len;

	cr_assert_eq(sodium_hex2bin(bytes, size, hex, strlen(hex), NULL, &len, NULL), 0);
	return len;
}

static void expect_refusals(const struct tern_cipher *cipher, const struct tern_cipher_key *key,
			    const struct tern_cipher_job *job, const uint8_t *tag, uint8_t *bytes,
			    size_t len)
{
	for (size_t i = 0; i < len; i++) {
		bytes[i] ^= 1;
		cr_assert_not(cipher->open(key, job, tag));
		bytes[i] ^= 1;
	}
}

static void check_vector(const struct tern_cipher *cipher, const struct vector *vector)
{
	uint8_t raw_key[TERN_CIPHER_KEY_SIZE], associated[32], plain[128], sealed[128], out[128];
	uint8_t tag[TERN_CIPHER_TAG_SIZE], expected_tag[TERN_CIPHER_TAG_SIZE];
	struct tern_cipher_job job = { .associated = associated, .in = plain, .out = out };
	struct tern_cipher_key key;

	from_hex(raw_key, sizeof(raw_key), vector->key);
	from_hex(job.nonce, sizeof(job.nonce), vector->nonce);
	job.associated_len = from_hex(associated, sizeof(associated), vector->associated);
	job.len = from_hex(plain, sizeof(plain), vector->plain);
	from_hex(sealed, sizeof(sealed), vector->sealed);
	from_hex(expected_tag, sizeof(expected_tag), vector->tag);
	cipher->expand(&key, raw_key);
	cr_assert_arr_eq(key.bytes, raw_key, sizeof(raw_key), "the simulator knows a key by this");
	cipher->seal(&key, &job, tag);
	cr_assert_arr_eq(out, sealed, job.len);
	cr_assert_arr_eq(tag, expected_tag, sizeof(tag));

	job.in = sealed;
	cr_assert(cipher->open(&key, &job, tag));
	cr_assert_arr_eq(out, plain, job.len);
	expect_refusals(cipher, &key, &job, tag, sealed, job.len);
	expect_refusals(cipher, &key, &job, tag, associated, job.associated_len);
	expect_refusals(cipher, &key, &job, tag, job.nonce, sizeof(job.nonce));
	expect_refusals(cipher, &key, &job, tag, tag, sizeof(tag));
}

Test(cipher, chacha_gives_the_published_vector)
{
	check_vector(tern_cipher_find(TERN_CIPHER_CHACHA20_POLY1305), &chacha);
}

Test(cipher, aes_gives_the_published_vector)
{
	if (!tern_cipher_from_sodium(TERN_CIPHER_AES_256_GCM))
		cr_skip_test("libsodium has no AES for this processor");
	check_vector(tern_cipher_from_sodium(TERN_CIPHER_AES_256_GCM), &aes);
	check_vector(tern_cipher_find(TERN_CIPHER_AES_256_GCM), &aes);
}

#if TERN_HAVE_IPSEC_MB
static IMB_MGR *manager;

/* tern takes only AES from this library. */
static void seal_other_chacha(const struct tern_cipher_key *key, const struct tern_cipher_job *job,
			      uint8_t *tag)
{
	struct chacha20_poly1305_context_data context;

	IMB_CHACHA20_POLY1305_INIT(manager, key->bytes, &context, job->nonce, job->associated,
				   job->associated_len);
	IMB_CHACHA20_POLY1305_ENC_UPDATE(manager, key->bytes, &context, job->out, job->in,
					 job->len);
	IMB_CHACHA20_POLY1305_ENC_FINALIZE(manager, &context, tag, TERN_CIPHER_TAG_SIZE);
}

static void check_opens(const struct tern_cipher *sealer, const struct tern_cipher *opener)
{
	static uint8_t plain[TERN_DATAGRAM_MAX], sealed[TERN_DATAGRAM_MAX], out[TERN_DATAGRAM_MAX];
	struct tern_cipher_key sealing, opening;
	uint8_t tag[TERN_CIPHER_TAG_SIZE];

	for (size_t i = 0; i < sizeof(plain); i++)
		plain[i] = sim_random();
	for (size_t len = 1; len <= sizeof(plain); len += len < 1500 ? 1 : 37) {
		const uint8_t *random = plain + len % 1000;
		struct tern_cipher_job job = { .associated = random + 1,
					       .associated_len = TERN_PREFIX_SIZE,
					       .in = plain,
					       .out = sealed,
					       .len = len };

		memcpy(job.nonce, random + 2, sizeof(job.nonce));
		sealer->expand(&sealing, random);
		opener->expand(&opening, random);
		sealer->seal(&sealing, &job, tag);
		job.in = sealed;
		job.out = out;
		cr_assert(opener->open(&opening, &job, tag) && !memcmp(out, plain, len), "%zu",
			  len);
	}
}

Test(cipher, the_two_libraries_agree)
{
	const struct tern_cipher *fast = tern_cipher_from_ipsec_mb(TERN_CIPHER_AES_256_GCM);
	const struct tern_cipher *slow = tern_cipher_from_sodium(TERN_CIPHER_AES_256_GCM);
	const struct tern_cipher *ours = tern_cipher_find(TERN_CIPHER_CHACHA20_POLY1305);
	struct tern_cipher other = { .expand = ours->expand, .seal = seal_other_chacha };

	if (!slow)
		cr_skip_test("this processor has no AES instructions");
	cr_assert_eq(tern_cipher_find(TERN_CIPHER_AES_256_GCM), fast);
	check_opens(fast, slow);
	check_opens(slow, fast);
	manager = alloc_mb_mgr(0);
	init_mb_mgr_auto(manager, NULL);
	check_opens(&other, ours);
	free_mb_mgr(manager);
}
#endif
