#include <poll.h>
#include <pthread.h>

#include "fixture.h"

static struct fid_eq *eq;

static void init(void)
{
	fixture_open();
	eq = open_eq();
}

static void fini(void)
{
	cr_assert_ok(fi_close(&eq->fid));
	fixture_close();
}

TestSuite(eq, .init = init, .fini = fini);

static void *write_event(void *unused)
{
	fi_eq_write(eq, FI_NOTIFY, "event", sizeof("event"), 0);
	return NULL;
}

Test(eq, an_event_stays_until_it_is_read_whole)
{
	uint32_t event;
	char text[16];

	write_event(NULL);
	cr_assert_ret(fi_eq_read(eq, &event, text, 2, 0), -FI_ETOOSMALL);
	cr_assert_ret(fi_eq_readerr(eq, &(struct fi_eq_err_entry){ 0 }, 0), -FI_EAGAIN);
	cr_assert_ret(fi_eq_read(eq, &event, text, sizeof(text), FI_PEEK), sizeof("event"));
	cr_assert_ret(fi_eq_read(eq, &event, text, sizeof(text), 0), sizeof("event"));
	cr_assert_str_eq(text, "event");
	cr_assert_ret(fi_eq_sread(eq, &event, text, sizeof(text), 1, 0), -FI_EAGAIN);
}

Test(eq, a_write_ends_another_threads_wait)
{
	uint32_t event;
	char text[16];

	for (int i = 0; i < 200; i++) {
		pthread_t writer;

		cr_assert_ok(pthread_create(&writer, NULL, write_event, NULL));
		cr_assert_ret(fi_eq_sread(eq, &event, text, sizeof(text), -1, 0), sizeof("event"));
		pthread_join(writer, NULL);
	}
}

Test(eq, the_descriptor_is_readable_from_a_write_until_the_next_trywait)
{
	struct pollfd wait = { .events = POLLIN };
	struct fid *fid = &eq->fid;
	uint32_t event;
	char text[16];

	cr_assert_ok(fi_control(fid, FI_GETWAIT, &wait.fd));
	for (int i = 0; i < 2; i++) {
		cr_assert_ok(fi_trywait(fix.fabric, &fid, 1));
		cr_assert_ret(poll(&wait, 1, 0), 0);
		write_event(NULL);
		cr_assert_ret(poll(&wait, 1, 0), 1);
		cr_assert_ret(fi_trywait(fix.fabric, &fid, 1), -FI_EAGAIN);
		cr_assert_gt(fi_eq_read(eq, &event, text, sizeof(text), 0), 0);
	}
}
