/* Listing verbs devices, with a mock adapter that cannot be used. */
#include <infiniband/verbs.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "link/verbs/verbs.h"
#include "support.h"
#include "wrap.h"

static struct ibv_device down = { .name = "down0", .transport_type = IBV_TRANSPORT_IB };
static struct ibv_device *ib_devices[] = { &down, NULL };
static struct ibv_context opened = { .device = &down };
static bool mocked, refuses_to_open;
static enum ibv_port_state state = IBV_PORT_DOWN;

WRAP(struct ibv_device **, ibv_get_device_list, int *count)
{
	return mocked ? ib_devices : __real_ibv_get_device_list(count);
}

WRAP(void, ibv_free_device_list, struct ibv_device **list)
{
	if (!mocked)
		__real_ibv_free_device_list(list);
}

WRAP(struct ibv_context *, ibv_open_device, struct ibv_device *device)
{
	if (refuses_to_open)
		return NULL;
	return mocked ? &opened : __real_ibv_open_device(device);
}

WRAP(int, ibv_close_device, struct ibv_context *context)
{
	return mocked ? 0 : __real_ibv_close_device(context);
}

WRAP(int, ibv_query_device, struct ibv_context *context, struct ibv_device_attr *attr)
{
	attr->phys_port_cnt = 1;
	return mocked ? 0 : __real_ibv_query_device(context, attr);
}

WRAP(int, ibv_query_port, struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr)
{
	attr->state = state;
	attr->active_mtu = IBV_MTU_512;
	return mocked ? 0 : __real_ibv_query_port(context, number, attr);
}

static int list(const char *iface)
{
	struct tern_link_settings settings = settings_for(TERN_LINK_ANY, iface);
	struct tern_device *devices;
	size_t count;
	int ret = tern_device_list(&settings, &devices, &count);

	if (!ret)
		free(devices);
	return ret;
}

Test(verbs_device, the_interface_setting_may_name_an_adapter_that_is_down)
{
	mocked = true;
	cr_assert_eq(list("down0,lo"), 0);
	cr_assert_eq(list("down0:1,lo"), 0);
	cr_assert_eq(list("down0"), -FI_ENODATA);
	cr_assert_eq(list("down0:2"), -FI_EINVAL);
}

Test(verbs_device, the_interface_setting_may_name_an_adapter_that_is_unusable)
{
	mocked = true;
	state = IBV_PORT_ACTIVE;
	cr_assert_eq(list("down0:1,lo"), 0);
	refuses_to_open = true;
	cr_assert_eq(list("down0,lo"), 0);
}

Test(verbs_device, a_port_has_the_speed_of_all_its_lanes)
{
	const struct ibv_port_attr edr_4x = { .state = IBV_PORT_ACTIVE,
					      .active_mtu = IBV_MTU_4096,
					      .active_width = 2,
					      .active_speed = 32 };
	struct tern_nic nic = { 0 };

	tern_verbs_describe_nic(&nic, &down, &edr_4x, &in6addr_loopback);
	cr_assert_eq(nic.speed_bps, UINT64_C(100000000000));
	cr_assert(nic.mtu == 4096 && nic.state == FI_LINK_UP);
	cr_assert_str_eq(nic.name, "down0");
}
