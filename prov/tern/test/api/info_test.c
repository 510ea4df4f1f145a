#include <dlfcn.h>
#include <malloc.h>
#include <rdma/providers/fi_prov.h>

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
	cr_assert_eq(fix.info->ep_attr->protocol, FI_PROTO_TERN);
	cr_assert_eq(fix.info->fabric_attr->prov_version,
		     FI_VERSION(TERN_VERSION_MAJOR, TERN_VERSION_MINOR));
	assert_addr(fix.info->src_addr, "127.0.0.1", 0);
}

Test(info, capabilities_that_change_what_clients_do_are_listed_only_if_asked_for)
{
	const uint64_t optional[] = { FI_AV_USER_ID, FI_SHARED_AV, FI_TRIGGER, FI_COLLECTIVE };

	for (size_t i = 0; i < sizeof(optional) / sizeof(*optional); i++) {
		fix.hints->caps = 0;
		cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
		cr_assert_not((fix.info->caps | fix.info->domain_attr->caps) & optional[i]);
		fix.hints->caps = FI_MSG | optional[i];
		cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
		cr_assert(fix.info->caps & optional[i]);
	}
}

Test(info, the_bits_that_2x_reused_need_2x)
{
	fix.hints->caps = FI_TAGGED | TERN_TAGGED_DIRECTED_RECV;
	cr_assert_ret(fixture_getinfo(NULL, NULL, 0),
		      fi_version() >= FI_VERSION(2, 0) ? 0 : -FI_ENODATA);
}

Test(info, strings_serve_as_addresses_and_as_hints_again)
{
	fix.hints->addr_format = FI_ADDR_STR;
	cr_assert_ok(fixture_getinfo("127.0.0.1", "7002", 0));
	for (int i = 0; i < 2; i++) {
		cr_assert_eq(fix.info->addr_format, FI_ADDR_STR);
		cr_assert_str_eq(fix.info->src_addr, "fi_sockaddr_in://127.0.0.1:0");
		cr_assert_str_eq(fix.info->dest_addr, "fi_sockaddr_in://127.0.0.1:7002");
		cr_assert_eq(fix.info->dest_addrlen, strlen(fix.info->dest_addr) + 1);
		fi_freeinfo(fix.hints);
		fix.hints = fi_dupinfo(fix.info);
		cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	}
	memcpy(fix.hints->src_addr, "xx", 2);
	cr_assert_ret(fixture_getinfo(NULL, NULL, 0), -FI_ENODATA);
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
	assert_unmet(caps, UINT64_C(1) << 44);
	assert_unmet(addr_format, FI_ADDR_PSMX2);
	assert_unmet(ep_attr->type, FI_EP_MSG);
	assert_unmet(ep_attr->tx_ctx_cnt, 65);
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

Test(info, open_objects_are_returned_and_restrict_the_entries)
{
	struct fid_fabric *second, foreign = { 0 };
	struct fid_domain foreign_domain = { 0 };

	fixture_open();
	cr_assert(!fix.info->fabric_attr->fabric && !fix.info->domain_attr->domain);
	cr_assert_ok(fi_fabric(fix.info->fabric_attr, &second, NULL));
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	cr_assert_eq(fix.info->fabric_attr->fabric, fix.fabric);
	cr_assert_eq(fix.info->domain_attr->domain, fix.domain);
	assert_unmet(fabric_attr->fabric, &foreign);
	assert_unmet(domain_attr->domain, &foreign_domain);

	setenv("FI_TERN_IFACE", "::1,lo", 1);
	fix.hints->fabric_attr->fabric = second;
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	cr_assert(fix.info->fabric_attr->fabric == second && !fix.info->domain_attr->domain);
	cr_assert_null(fix.info->next);
	assert_addr(fix.info->src_addr, "127.0.0.1", 0);
	cr_assert_ok(fi_close(&second->fid));
}

Test(info, an_entry_outlives_the_domain_that_it_names)
{
	struct fid_fabric *fabric;
	struct fid_domain *domain;

	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	cr_assert_ok(fi_fabric(fix.info->fabric_attr, &fabric, NULL));
	for (int i = 0; i < 2; i++) {
		cr_assert_ok(fi_domain(fabric, fix.info, &domain, NULL));
		cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
		cr_assert_eq(fix.info->domain_attr->domain, domain);
		cr_assert_ok(fi_close(&domain->fid));
	}
	cr_assert_ok(fi_close(&fabric->fid));
	fi_freeinfo(fix.hints);
	fix.hints = fi_dupinfo(fix.info);
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	cr_assert(!fix.info->fabric_attr->fabric && !fix.info->domain_attr->domain);
}

/* fi_domain_attr from its tclass on, as libfabric 2.6 has it. */
struct newer_domain_attr {
	char older[offsetof(struct fi_domain_attr, tclass)];
	uint32_t tclass;
	size_t max_ep_auth_key;
	uint32_t max_group_id;
	uint64_t max_cntr_value, max_err_cntr_value;
};

/* Loads tern as a static libfabric does, whose own symbols the provider cannot see. */
static const struct fi_provider *load_directly(void)
{
	void *library = dlopen(TERN_PROVIDER_DIR "/libtern-fi.so", RTLD_NOW);
	struct fi_provider *(*start)(void);

	setenv("FI_TERN_IFACE", "127.0.0.0/8", 1);
	cr_assert(library);
	*(void **)&start = dlsym(library, "fi_prov_ini");
	return start();
}

Test(static_libfabric, of_a_newer_version_finds_tern_and_gets_whole_structs)
{
	const struct fi_provider *provider = load_directly();
	struct fi_info *info;

	cr_assert_geq(provider->fi_version, FI_VERSION(2, 6));
	cr_assert_ok(provider->getinfo(FI_VERSION(1, 17), NULL, NULL, 0, NULL, &info));
	cr_assert_geq(malloc_usable_size(info->domain_attr), sizeof(struct newer_domain_attr));
	assert_addr(info->src_addr, "127.0.0.1", 0);
	fi_freeinfo(info);
}

Test(newer_hints, for_peer_groups_or_several_keys_are_not_met)
{
	const struct fi_provider *provider = load_directly();
	struct newer_domain_attr asked = { .max_ep_auth_key = 1 }, given;
	struct fi_info hints = { .domain_attr = (void *)&asked }, *info;

	cr_assert_ok(provider->getinfo(FI_VERSION(2, 0), NULL, NULL, 0, &hints, &info));
	memcpy(&given, info->domain_attr, sizeof(given));
	cr_assert(given.max_ep_auth_key == 1 && !given.max_group_id);
	fi_freeinfo(info);
	asked.max_group_id = 1;
	cr_assert_ret(provider->getinfo(FI_VERSION(2, 0), NULL, NULL, 0, &hints, &info),
		      -FI_ENODATA);
	asked = (struct newer_domain_attr){ .max_ep_auth_key = 2 };
	cr_assert_ret(provider->getinfo(FI_VERSION(1, 20), NULL, NULL, 0, &hints, &info),
		      -FI_ENODATA);
}
