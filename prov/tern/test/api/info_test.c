#include "fixture.h"
#include "util/compat.h"

#define PRIMARY (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV)

TestSuite(info, .init = fixture_prepare, .fini = fixture_close);

static void assert_addr(const void *addr, const char *host, uint16_t port)
{
	struct sockaddr_in expected = ipv4(host, port);

	cr_assert(addr && !memcmp(addr, &expected, sizeof(expected)));
}

Test(info, no_hints_give_every_primary_capability)
{
	cr_assert_ok(fi_getinfo(API_VERSION, NULL, NULL, 0, NULL, &fix.info));
	cr_assert_eq(fix.info->caps & (PRIMARY | FI_SOURCE_ERR), PRIMARY);
	cr_assert(!fix.info->mode && !fix.info->domain_attr->mr_mode);
	cr_assert_not(fix.info->tx_attr->caps & (FI_RECV | FI_REMOTE_WRITE | FI_LOCAL_COMM));
	cr_assert_not(fix.info->rx_attr->caps & (FI_SEND | FI_WRITE | FI_FENCE));
	cr_assert_eq(fix.info->domain_attr->av_type, FI_AV_UNSPEC);
	cr_assert_str_eq(fix.info->fabric_attr->prov_name, "tern");
	cr_assert_eq(fix.info->fabric_attr->prov_version,
		     FI_VERSION(TERN_VERSION_MAJOR, TERN_VERSION_MINOR));
	assert_addr(fix.info->src_addr, "127.0.0.1", 0);
}

Test(info, hints_may_lack_their_attributes)
{
	cr_assert_ok(fi_getinfo(API_VERSION, NULL, NULL, 0, &(struct fi_info){ .caps = FI_TAGGED },
				&fix.info));
	cr_assert_eq(fix.info->caps & (PRIMARY | FI_SOURCE), FI_TAGGED);
}

Test(info, asking_for_rma_directions_leaves_messages_on)
{
	fix.hints->caps = FI_MSG | FI_RMA | FI_READ;
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	cr_assert_eq(fix.info->caps & (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_WRITE),
		     FI_SEND | FI_RECV | FI_READ);
}

Test(info, choices_come_back_as_asked)
{
	fix.hints->addr_format = FI_SOCKADDR;
	fix.hints->domain_attr->threading = FI_THREAD_DOMAIN;
	fix.hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	fix.hints->domain_attr->av_type = FI_AV_MAP;
	fix.hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	fix.hints->tx_attr->tclass = FI_TC_BULK_DATA;
	fix.hints->rx_attr->op_flags = FI_MULTI_RECV;
	fix.hints->ep_attr->mem_tag_format = 0xffff00ff;
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	cr_assert_eq(fix.info->domain_attr->threading, FI_THREAD_DOMAIN);
	cr_assert_eq(fix.info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
	cr_assert_eq(fix.info->domain_attr->av_type, FI_AV_MAP);
	cr_assert_eq(fix.info->tx_attr->op_flags, FI_DELIVERY_COMPLETE);
	cr_assert_eq(fix.info->tx_attr->tclass, FI_TC_BULK_DATA);
	cr_assert_eq(fix.info->rx_attr->op_flags, FI_MULTI_RECV);
	cr_assert_eq(fix.info->ep_attr->mem_tag_format, UINT64_C(0x80000000ffff00ff));
}

#define assert_unmet(field, value)                                                                 \
	do {                                                                                       \
		fix.hints->field = (value);                                                        \
		cr_assert_eq(fixture_getinfo(NULL, NULL, 0), -FI_ENODATA, #field);                 \
		fix.hints->field = 0;                                                              \
	} while (0)

Test(info, hints_that_cannot_be_met_give_no_data)
{
	assert_unmet(caps, FI_MSG | FI_HMEM);
	assert_unmet(caps, UINT64_C(1) << 45);
	assert_unmet(addr_format, FI_ADDR_STR);
	assert_unmet(ep_attr->type, FI_EP_MSG);
	assert_unmet(ep_attr->tx_ctx_cnt, 2);
	assert_unmet(ep_attr->max_msg_size, SIZE_MAX);
	assert_unmet(tx_attr->msg_order, FI_ORDER_WAW);
	assert_unmet(tx_attr->inject_size, 129);
	assert_unmet(tx_attr->op_flags, FI_COMMIT_COMPLETE);
	assert_unmet(rx_attr->iov_limit, 5);
	assert_unmet(domain_attr->cq_data_size, 9);
	assert_unmet(domain_attr->name, "no such domain");
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
}

Test(info, automatic_progress_needs_the_thread)
{
	setenv("FI_TERN_PROGRESS_THREAD", "off", 1);
	assert_unmet(domain_attr->data_progress, FI_PROGRESS_AUTO);
	cr_assert(logged("FI_TERN_PROGRESS_THREAD"));
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	cr_assert_eq(fix.info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
}

Test(info, node_and_service_name_the_source_or_the_destination)
{
	cr_assert_ok(fixture_getinfo(NULL, "7001", FI_SOURCE));
	assert_addr(fix.info->src_addr, "127.0.0.1", 7001);
	cr_assert_null(fix.info->dest_addr);

	cr_assert_ok(fixture_getinfo("127.0.0.1", "7002", FI_NUMERICHOST));
	assert_addr(fix.info->src_addr, "127.0.0.1", 0);
	assert_addr(fix.info->dest_addr, "127.0.0.1", 7002);

	cr_assert_ret(fixture_getinfo("192.0.2.1", NULL, FI_SOURCE | FI_NUMERICHOST), -FI_ENODATA);
}

Test(info, its_own_output_is_a_valid_hint)
{
	cr_assert_ok(fixture_getinfo("127.0.0.1", NULL, 0));
	fi_freeinfo(fix.hints);
	fix.hints = fi_dupinfo(fix.info);
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	cr_assert_eq(fix.info->caps, fix.hints->caps);
	assert_addr(fix.info->dest_addr, "127.0.0.1", 0);
}

Test(info, old_versions_get_an_old_registration_mode)
{
	fix.api_version = FI_VERSION(1, 4);
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	cr_assert_eq(fix.info->domain_attr->mr_mode, TERN_MR_SCALABLE);
	fix.hints->domain_attr->mr_mode = TERN_MR_BASIC;
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	cr_assert_eq(fix.info->domain_attr->mr_mode, TERN_MR_BASIC);
}
