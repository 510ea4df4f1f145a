/* Secrets are left neither in freed memory nor on the stack. */
#include <criterion/criterion.h>
#include <pthread.h>

#include "sim/script.h"
#include "transport/offer.h"
#include "transport/seal.h"

#define SECRET_SIZE 32
#define SECRETS_MAX 64

static uint8_t secrets[SECRETS_MAX][SECRET_SIZE];
static size_t secret_count;

static void note(const void *secret)
{
	static const uint8_t none[SECRET_SIZE];

	if (!memcmp(secret, none, SECRET_SIZE) ||
	    memmem(secrets, sizeof(secrets), secret, SECRET_SIZE))
		return;
	cr_assert_lt(secret_count, SECRETS_MAX);
	memcpy(secrets[secret_count++], secret, SECRET_SIZE);
}

static void expect_no_secret(const void *block, size_t size)
{
	for (size_t i = 0; i < secret_count; i++)
		if (memmem(block, size, secrets[i], SECRET_SIZE))
			cr_assert_fail("secret %zu is left in a block of %zu bytes", i, size);
}

static bool note_senders_secrets(struct sim_datagram *datagram)
{
	const struct tern_transport *transport = sim_at(datagram->from->index)->transport;
	const struct tern_conn *conn = tern_conn_find(&transport->conns, &datagram->to->addr);
	const struct tern_active_conn *active = conn ? tern_conn_active(conn) : NULL;

	note(transport->auth.key);
	note(transport->auth.psk);
	if (conn && conn->offers)
		note(conn->offers->ephemeral.secret);
	if (conn && conn->encrypted)
		note(tern_conn_session(&transport->conns, conn)->secret);
	if (active)
		note(active->offer.ephemeral.secret);
	if (active && active->seal.state && active->seal.state->tx_epoch != UINT64_MAX)
		note(active->seal.state->tx_key.bytes);
	return true;
}

Test(wiping, no_freed_block_holds_a_secret)
{
	struct sim_process_config config = sim_process_defaults();

	config.key = "the key of this job";
	sim_open(1, 3);
	sim_start_all(&config);
	sim_network.tap = note_senders_secrets;
	sim_memory.before_free = expect_no_secret;
	sim_move(0, 1, SIM_MIB, 1);
	sim_run_for(5 * TERN_SECOND);
	sim_move(1, 0, 8, 1);
	/* An attempt that fails, an offer that expires, and both cut short by a close. */
	sim_partition(sim_host(2), 3 * config.peer_timeout_ns, false, true);
	cr_assert_eq(sim_await(sim_offer(0, 2, 8)), FI_ETIMEDOUT);
	sim_run_for(config.peer_timeout_ns + 5 * TERN_SECOND);
	sim_offer(0, 2, 8);
	sim_run_for(TERN_MS);
	sim_network.tap = NULL;
	sim_process_crash(sim_at(0));
	sim_process_crash(sim_at(2));
	sim_close();
	sim_memory.before_free = NULL;
	cr_assert_geq(secret_count, 12);
}

static struct tern_auth auth;
static struct tern_ephemeral ephemeral;
static struct tern_session session;
static struct tern_cipher_key key;

static uint64_t draw(void *context)
{
	return sim_random();
}

static void *take_step(void *step)
{
	struct tern_party party = { 0 };

	memcpy(party.share.public_key, ephemeral.public_key, TERN_PUBLIC_KEY_SIZE);
	switch (*(int *)step) {
	case 0:
		tern_auth_init(&auth, "job", 3);
		break;
	case 1:
		tern_session_draw(&ephemeral, draw, NULL);
		break;
	case 2:
		tern_session_agree(&session, &auth, &ephemeral, &party, &party);
		break;
	default:
		tern_session_key(&session, tern_cipher_find(TERN_CIPHER_CHACHA20_POLY1305), 0, 0,
				 &key);
	}
	return NULL;
}

Test(wiping, nor_does_the_stack_after_a_derivation)
{
	static _Alignas(4096) uint8_t stack[2 * 1024 * 1024];

	sim_open(1, 1);
	for (int step = 0; step < 4; step++) {
		pthread_attr_t attr;
		pthread_t thread;

		pthread_attr_init(&attr);
		cr_assert_eq(pthread_attr_setstack(&attr, stack, sizeof(stack)), 0);
		cr_assert_eq(pthread_create(&thread, &attr, take_step, &step), 0);
		pthread_join(thread, NULL);
		pthread_attr_destroy(&attr);
		note(auth.key);
		note(auth.psk);
		note(ephemeral.secret);
		note(session.secret);
		note(key.bytes);
		expect_no_secret(stack, sizeof(stack));
	}
	cr_assert_eq(secret_count, 5);
	sim_close();
}
