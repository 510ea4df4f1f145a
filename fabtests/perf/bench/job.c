#include "bench/job.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/fail.h"
#include "common/statistics.h"

void *job_shared_memory(size_t count, size_t size)
{
	void *memory =
		mmap(NULL, count * size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		fail("mapping shared memory: %s", strerror(errno));
	return memory;
}

void job_enter_netns(const char *file)
{
	int fd = (int)must_sys(open(file, O_RDONLY), file);

	must_sys(setns(fd, CLONE_NEWNET), "setns");
	close(fd);
}

void job_allow_all_descriptors(void)
{
	struct rlimit limit;

	must_sys(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
	limit.rlim_cur = limit.rlim_max;
	must_sys(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
}

void job_preload(const struct fabric_config *config)
{
	struct fabric fabric;

	fabric_open(&fabric, config, JOB_PATIENCE_NS);
	fabric_close(&fabric);
}

void job_answer_count(struct fabric *fabric, struct control *control)
{
	struct fi_tern_ep_stats stats = { 0 };

	if (!control_check(control))
		return;
	control_expect(control, "count");
	statistics_of_endpoint(fabric, &stats);
	control_send(control, "packets %" PRIu64 " %" PRIu64, stats.tx_pkts, stats.resent_pkts);
}

struct job_packets job_count_packets(struct control *children, size_t count)
{
	struct job_packets packets = { 0 };

	for (size_t i = 0; i < count; i++)
		control_send(&children[i], "count");
	for (size_t i = 0; i < count; i++) {
		char *rest = control_expect(&children[i], "packets");

		packets.sent += (double)control_number(&rest, 0, UINT64_MAX);
		packets.resent += (double)control_number(&rest, 0, UINT64_MAX);
	}
	return packets;
}

void job_end_report(struct job_packets packets)
{
	if (packets.sent > 0)
		printf(",\"resent_percent\":%g", 100 * packets.resent / packets.sent);
	puts("}");
	fflush(stdout);
}
