#include "harness/network.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/test.h"

#define NOT_INSTALLED 127 /* the shell's exit status */
#define HIGHEST_FD 1024

static int near_host = -1, far_host = -1;

static bool chooses(const char *setting, const char *value, bool when_unset)
{
	const char *text = getenv(setting);

	return text && *text ? strcasestr(text, value) != NULL : when_unset;
}

bool link_is_udp(void)
{
	return chooses("FI_TERN_LINK", "udp", true);
}

bool link_is_verbs(void)
{
	return chooses("FI_TERN_LINK", "verbs", false);
}

bool link_is_ip(void)
{
	return link_is_udp() || (chooses("FI_TERN_LINK", "core", false) &&
				 chooses("FI_TERN_CORE_PROVIDER", "udp", true));
}

static bool write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	bool written;

	if (fd < 0)
		return false;
	written = write(fd, text, strlen(text)) > 0;
	close(fd);
	return written;
}

static bool become_root_of_user_namespace(void)
{
	char uid_map[32], gid_map[32];

	snprintf(uid_map, sizeof(uid_map), "0 %u 1", geteuid());
	snprintf(gid_map, sizeof(gid_map), "0 %u 1", getegid());
	return unshare(CLONE_NEWUSER) == 0 && write_file("/proc/self/setgroups", "deny") &&
	       write_file("/proc/self/uid_map", uid_map) &&
	       write_file("/proc/self/gid_map", gid_map);
}

bool enter_own_network(void)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd;

	if (unshare(CLONE_NEWNET) && (!become_root_of_user_namespace() || unshare(CLONE_NEWNET)))
		return false;
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	OK(ioctl(fd, SIOCSIFFLAGS, &loopback));
	close(fd);
	return true;
}

void shell(const char *format, ...)
{
	char command[512], line[sizeof(command) + 32];
	va_list arguments;
	int status;

	va_start(arguments, format);
	vsnprintf(command, sizeof(command), format, arguments);
	va_end(arguments);
	snprintf(line, sizeof(line), "PATH=$PATH:/usr/sbin:/sbin; %s", command);
	status = system(line);
	if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_INSTALLED)
		skip("%.*s is not installed", (int)strcspn(command, " "), command);
	if (status)
		FAIL("failed: %s", command);
}

void drop_packets(const char *hook, const char *match)
{
	shell("nft 'table inet test { chain %s { type filter hook %s priority 0; %s drop; }; }'",
	      hook, hook, match);
}

void heal_network(void)
{
	shell("nft delete table inet test");
}

static int current_host(void)
{
	int fd = open("/proc/thread-self/ns/net", O_RDONLY);

	CHECK(fd >= 0);
	return fd;
}

static void configure_eth0(int host_number, int mtu)
{
	shell("ip address add 10.98.0.%d/24 dev eth0", host_number);
	shell("ip link set eth0 mtu %d up", mtu);
	shell("ethtool -K eth0 tso off gso off tx-udp-segmentation off");
}

static void await_carrier(void)
{
	shell("until ip link show eth0 | grep -q 'state UP'; do sleep 0.05; done");
}

void add_far_host(int near_mtu, int far_mtu)
{
	near_host = current_host();
	CHECK(enter_own_network());
	far_host = current_host();
	shell("ip link add eth0 type veth peer name eth0 netns /proc/self/fd/%d", near_host);
	configure_eth0(2, far_mtu);
	come_back();
	configure_eth0(1, near_mtu);
	await_carrier();
	go_far();
	await_carrier();
	come_back();
	set("FI_TERN_IFACE", "eth0");
}

void go_far(void)
{
	OK(setns(far_host, CLONE_NEWNET));
}

void come_back(void)
{
	OK(setns(near_host, CLONE_NEWNET));
}

long fragments_made(void)
{
	FILE *snmp = fopen("/proc/thread-self/net/snmp", "re");
	char names[1024], values[1024], *names_left = names, *values_left = values;
	const char *name, *value;

	CHECK(snmp && fgets(names, sizeof(names), snmp) && fgets(values, sizeof(values), snmp));
	fclose(snmp);
	while ((name = strsep(&names_left, " \n")) && (value = strsep(&values_left, " \n")))
		if (strcmp(name, "FragCreates") == 0)
			return strtol(value, NULL, 10);
	FAIL("the kernel does not count fragments");
}

unsigned int port_of(const struct name *name)
{
	struct sockaddr_in address; /* IPv6 has its port in the same place */

	memcpy(&address, name->bytes, sizeof(address));
	return ntohs(address.sin_port);
}

int socket_of(const struct name *name)
{
	for (int fd = 0; fd < HIGHEST_FD; fd++) {
		struct name bound = { 0 };
		socklen_t len = sizeof(bound.bytes);

		if (getsockname(fd, (struct sockaddr *)bound.bytes, &len))
			continue;
		bound.len = len;
		if (same_name(&bound, name))
			return fd;
	}
	return -1;
}
