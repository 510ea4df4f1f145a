#include "fixture.h"

TestSuite(av, .init = fixture_open, .fini = fixture_close);

static void assert_holds(fi_addr_t index, const char *host, uint16_t port)
{
	struct sockaddr_in found, expected = ipv4(host, port);
	size_t len = sizeof(found);

	cr_assert_ok(fi_av_lookup(fix.av, index, &found, &len));
	cr_assert(len == sizeof(found) && !memcmp(&found, &expected, len), "%s:%u", host, port);
}

Test(av, a_bad_address_fails_alone)
{
	struct sockaddr_in names[] = { ipv4("127.0.0.1", 1), { 0 }, ipv4("127.0.0.1", 2) };
	int errors[] = { -1, -1, -1 };
	fi_addr_t indices[3];

	cr_assert_ret(fi_av_insert(fix.av, names, 3, indices, FI_SYNC_ERR, errors), 2);
	cr_assert(indices[0] == 0 && indices[1] == FI_ADDR_NOTAVAIL && indices[2] == 1);
	cr_assert(!errors[0] && errors[1] == FI_EINVAL && !errors[2]);
	cr_assert(logged("address 1 of 3"));
}

Test(av, asynchronous_inserts_report_on_the_event_queue)
{
	struct sockaddr_in names[] = { ipv4("127.0.0.1", 1), { 0 } };
	struct fi_eq_err_entry error = { 0 };
	struct fid_eq *eq = open_eq();
	struct fi_eq_entry entry;
	struct fid_av *av;
	uint32_t event;

	cr_assert_ok(fi_av_open(fix.domain, &(struct fi_av_attr){ .flags = FI_EVENT }, &av, NULL));
	cr_assert_ret(fi_av_insert(av, names, 2, NULL, 0, names), -FI_ENOEQ);
	cr_assert_ok(av->fid.ops->bind(&av->fid, &eq->fid, 0));
	cr_assert_ok(fi_av_insert(av, names, 2, NULL, 0, names));

	cr_assert_ret(fi_eq_read(eq, &event, &entry, sizeof(entry), 0), -FI_EAVAIL);
	cr_assert_ret(fi_eq_readerr(eq, &error, 0), sizeof(error));
	cr_assert(error.fid == &av->fid && error.context == names && error.data == 1 &&
		  error.err == FI_EINVAL);
	cr_assert_ret(fi_eq_read(eq, &event, &entry, sizeof(entry), 0), sizeof(entry));
	cr_assert(event == FI_AV_COMPLETE && entry.context == names && entry.data == 1);

	cr_assert_ret(fi_close(&eq->fid), -FI_EBUSY);
	cr_assert_ok(fi_close(&av->fid));
	cr_assert_ok(fi_close(&eq->fid));
}

Test(av, a_symmetric_insert_counts_services_within_nodes)
{
	fi_addr_t indices[4];

	cr_assert_ret(fi_av_insertsym(fix.av, "127.0.0.255", 2, "5000", 2, indices, 0, NULL), 4);
	assert_holds(indices[0], "127.0.0.255", 5000);
	assert_holds(indices[1], "127.0.0.255", 5001);
	assert_holds(indices[2], "127.0.1.0", 5000);
	assert_holds(indices[3], "127.0.1.0", 5001);
	cr_assert_ret(fi_av_insertsym(fix.av, "127.0.0.1", 1, "65535", 2, indices, 0, NULL), 1);
	cr_assert_ret(fi_av_insertsym(fix.av, "localhost", 2, "5000", 1, indices, 0, NULL),
		      -FI_EINVAL);
}

Test(av, an_address_as_text_can_be_inserted)
{
	struct sockaddr_in name = ipv4("127.0.0.9", 4242);
	char text[64], cut[4];
	size_t len = sizeof(cut);
	fi_addr_t index;

	cr_assert_eq(fi_av_straddr(fix.av, &name, cut, &len), cut);
	cr_assert_str_eq(cut, "fi_");
	fi_av_straddr(fix.av, &name, text, &len);
	cr_assert_str_eq(text, "fi_sockaddr_in://127.0.0.9:4242");
	cr_assert_eq(len, strlen(text) + 1);
	cr_assert_ret(fi_av_insertsvc(fix.av, text, NULL, &index, 0, NULL), 1);
	assert_holds(index, "127.0.0.9", 4242);
}

Test(av, lookup_truncates_and_removal_forgets)
{
	uint8_t bytes[] = { 9, 9, 9 };
	size_t len = 2;
	fi_addr_t index;

	cr_assert_ret(fi_av_insertsvc(fix.av, "127.0.0.1", "1", &index, 0, NULL), 1);
	cr_assert_ok(fi_av_lookup(fix.av, index, bytes, &len));
	cr_assert(len == sizeof(struct sockaddr_in) && bytes[2] == 9);
	cr_assert_ok(fi_av_remove(fix.av, &index, 1, 0));
	cr_assert_ret(fi_av_remove(fix.av, &index, 1, 0), -FI_EINVAL);
	cr_assert_ret(fi_av_lookup(fix.av, index, bytes, &len), -FI_EINVAL);
}
