#include "harness/test.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Even where the link is left to the caller, traffic goes only to this machine's own endpoints. */
static void choose_network(unsigned int flags)
{
	if ((flags & UDP_LINK) && !link_is_udp())
		skip("needs the udp link");
	if (flags & OWN_NETWORK) {
		if (!link_is_ip())
			skip("needs a link over UDP");
		if (!enter_own_network())
			skip("may not make a network namespace");
		set("FI_TERN_IFACE", "lo");
	} else if (link_is_ip() && !getenv("FI_TERN_IFACE")) {
		/* Where this works, no other test can take a port that this one has freed. */
		enter_own_network();
		set("FI_TERN_IFACE", "lo");
	}
}

void test_prepare(void)
{
	struct fi_param *params;
	int count;

	setenv("FI_LOG_LEVEL", "warn", false);
	setenv("FI_LOG_PROV", "tern", false);
	/* Loading the providers takes longer than most tests. Open RDMA devices survive no fork. */
	if (link_is_ip()) {
		OK(fi_getparams(&params, &count));
		fi_freeparams(params);
	}
}

void test_run(const struct test *test)
{
	choose_network(test->flags);
	if (test_needs_network_path(test))
		set("FI_TERN_SHM", "off");
	OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	test->run();
	test_clean_up();
}

void test_clean_up(void)
{
	while (open_nodes)
		node_close(open_nodes);
	free_buffers();
}

void set(const char *setting, const char *format, ...)
{
	char value[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(value, sizeof(value), format, arguments);
	va_end(arguments);
	OK(setenv(setting, value, true));
}

void use_short_timeout(void)
{
	set("FI_TERN_PEER_TIMEOUT", "%d", short_timeout_ms());
}

int logged(const char *text)
{
	FILE *log = fopen("/proc/self/fd/2", "re");
	char line[4096];
	int count = 0;

	CHECK(log);
	while (fgets(line, sizeof(line), log))
		count += strstr(line, text) != NULL;
	fclose(log);
	return count;
}

const char *temporary_file(const char *content)
{
	const size_t path_size = 32;
	char *path = zeroed(path_size);
	int fd = memfd_create("temporary", 0);

	CHECK_EQ(write(fd, content, strlen(content)), strlen(content));
	OK(fchmod(fd, S_IRUSR | S_IWUSR));
	snprintf(path, path_size, "/proc/self/fd/%d", fd);
	return path;
}
