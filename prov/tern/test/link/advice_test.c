#include "link/advice.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>

#include "link/inet.h"

static struct tern_device devices[8];
static size_t count;

static struct tern_device *add(const char *name, uint64_t gbps, uint32_t mtu)
{
	struct tern_device *device = &devices[count++];

	*device = (struct tern_device){
		.addr_format = FI_SOCKADDR_IN,
		.nic = { .speed_bps = gbps * 1000000000, .mtu = mtu, .state = FI_LINK_UP },
	};
	TERN_NIC_SET(&device->nic, name, name);
	return device;
}

static const char *advice_for(size_t used)
{
	static char text[256];

	tern_advise_on_device(&devices[used], devices, count, text, sizeof(text));
	return text;
}

Test(advice, names_the_fastest_interface)
{
	add("mgmt0", 1, 1500);
	add("data0", 25, 9000);
	add("data1", 100, 1500);
	cr_assert_str_eq(advice_for(0),
			 "tern uses mgmt0 (1 Gbit/s, MTU 1500) and passes over data1 "
			 "(100 Gbit/s, MTU 1500). FI_TERN_IFACE=data1 chooses that one.");
	cr_assert_str_eq(advice_for(2), "");
}

Test(advice, the_mtu_decides_where_a_speed_is_unknown)
{
	add("eth0", 0, 1500);
	add("eth1", 10, 1500);
	cr_assert_str_eq(advice_for(0), "");
	add("eth2", 0, 9000);
	cr_assert(strstr(advice_for(0), "passes over eth2 (MTU 9000)"));
}

Test(advice, ignores_what_reaches_no_other_host)
{
	union tern_sockaddr link_local = { .in6.sin6_family = AF_INET6 };

	inet_pton(AF_INET6, "fe80::1", &link_local.in6.sin6_addr);
	add("eth0", 1, 1500);
	add("lo", 0, 65536)->loopback = true;
	add("docker0", 10, 1500);
	add("eth1", 10, 9000)->nic.state = FI_LINK_DOWN;
	add("eth2", 10, 9000)->addr = link_local.addr;
	add("mlx5_0", 100, 4096)->addr_format = FI_ADDR_IB_UD;
	cr_assert_str_eq(advice_for(0), "");
}
