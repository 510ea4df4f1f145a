/*
 * Starts the workers, kills and restarts some of them, and watches their memory. It never calls
 * libfabric itself, so each fork starts clean. scripts/soak runs it in a lossy private network.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/clock.h"
#include "harness/memory.h"
#include "harness/pattern.h"
#include "soak/soak.h"

/* The first few are never killed: a leak would not show in a process that keeps starting afresh. */
#define SURVIVORS 3
#define TICK_MS 100
#define KILL_EVERY_MS 3000
#define LONGEST_ABSENCE_MS 1000
#define REPORT_EVERY_MS 60000

/*
 * While a receive waits on a killed peer, unmatched messages pile up, to tern's default limit at
 * most. So a leak is judged by the troughs between such bursts. Pools may still grow a little.
 */
#define BURST_ALLOWED (32 * MIB)
#define GROWTH_ALLOWED (2 * MIB)

struct memory {
	uint64_t heap, resident;
};

static struct board *board;
static pid_t pids[WORKERS];

static void start(int index)
{
	pid_t pid;

	board->slots[index].alive_ms = now_ms();
	fflush(stdout);
	pid = fork();
	CHECK(pid >= 0);
	if (pid == 0) {
		OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
		work(board, index);
		exit(0);
	}
	pids[index] = pid;
}

static void restart_one(uint64_t kills)
{
	int index = SURVIVORS + (int)(scramble(kills) % (WORKERS - SURVIVORS)), status;

	board->slots[index].ready = false;
	board->slots[index].life++;
	OK(kill(pids[index], SIGKILL));
	CHECK_EQ(waitpid(pids[index], &status, 0), pids[index]);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	/* Half come back before anyone can notice that they were gone. */
	sleep_ms(kills % 2 ? (int64_t)(scramble(~kills) % LONGEST_ABSENCE_MS) : 0);
	start(index);
}

static void check_workers(void)
{
	int status;

	for (int i = 0; i < WORKERS; i++) {
		if (pids[i] && waitpid(pids[i], &status, WNOHANG)) {
			if (status || !board->finishing)
				FAIL("worker %d ended with wait status %#x", i, status);
			pids[i] = 0;
		}
		if (pids[i] && now_ms() - board->slots[i].alive_ms > patience_ms())
			FAIL("worker %d hangs", i);
	}
}

static bool any_running(void)
{
	for (int i = 0; i < WORKERS; i++)
		if (pids[i])
			return true;
	return false;
}

static bool all_ready(void)
{
	for (int i = 0; i < WORKERS; i++)
		if (!board->slots[i].ready)
			return false;
	return true;
}

static void note_peak(struct memory *peak)
{
	for (const struct slot *slot = board->slots; slot < board->slots + SURVIVORS; slot++) {
		if (slot->heap_bytes > peak->heap)
			peak->heap = slot->heap_bytes;
		if (slot->resident_bytes > peak->resident)
			peak->resident = slot->resident_bytes;
	}
}

static void note_troughs(struct memory troughs[SURVIVORS])
{
	for (int i = 0; i < SURVIVORS; i++) {
		const struct slot *slot = &board->slots[i];

		if (!troughs[i].heap || slot->heap_bytes < troughs[i].heap)
			troughs[i].heap = slot->heap_bytes;
		if (!troughs[i].resident || slot->resident_bytes < troughs[i].resident)
			troughs[i].resident = slot->resident_bytes;
	}
}

static void report(int64_t elapsed_ms, uint64_t kills, const struct memory *peak)
{
	unsigned long long succeeded = 0, failed = 0, bytes = 0;

	for (const struct slot *slot = board->slots; slot < board->slots + WORKERS; slot++) {
		succeeded += slot->succeeded;
		failed += slot->failed;
		bytes += slot->bytes;
	}
	printf("%4d s: %llu operations and %llu MiB checked; %d kills failed %llu; "
	       "peak heap %d KiB, resident %d KiB\n",
	       (int)(elapsed_ms / 1000), succeeded, bytes / MIB, (int)kills, failed,
	       (int)(peak->heap / KIB), (int)(peak->resident / KIB));
	fflush(stdout);
}

static void supervise(int64_t duration_ms)
{
	struct memory peak = { 0 }, early[SURVIVORS] = { 0 }, late[SURVIVORS] = { 0 };
	int64_t began_ms = now_ms(), elapsed_ms, reports = 0;
	uint64_t kills = 0;

	while ((elapsed_ms = now_ms() - began_ms) < duration_ms) {
		sleep_ms(TICK_MS);
		check_workers();
		note_peak(&peak);
		if (elapsed_ms > duration_ms / 6 && elapsed_ms < duration_ms / 3)
			note_troughs(early);
		else if (elapsed_ms > duration_ms * 5 / 6)
			note_troughs(late);
		if (elapsed_ms / KILL_EVERY_MS > (int64_t)kills && all_ready())
			restart_one(kills++);
		if (elapsed_ms / REPORT_EVERY_MS > reports) {
			report(elapsed_ms, kills, &peak);
			reports++;
		}
	}
	board->finishing = true;
	for (; any_running(); sleep_ms(TICK_MS))
		check_workers();
	report(elapsed_ms, kills, &peak);

	CHECK_THAT(kills, >, 0);
	for (int i = 0; i < WORKERS; i++)
		CHECK_THAT(board->slots[i].succeeded, >, 0);
	for (int i = 0; i < SURVIVORS; i++) {
		CHECK_THAT(peak.heap, <=, early[i].heap + BURST_ALLOWED + GROWTH_ALLOWED);
		CHECK_THAT(late[i].heap, <=, early[i].heap + GROWTH_ALLOWED);
		/* A sanitizer keeps freed memory for a while, so only the heap counts there. */
		if (!sanitized())
			CHECK_THAT(late[i].resident, <=, early[i].resident + GROWTH_ALLOWED);
	}
}

int main(int argc, char **argv)
{
	long seconds = argc == 2 ? strtol(argv[1], NULL, 10) : 0;

	if (seconds < 10) {
		fputs("Usage: tern-soak SECONDS (at least 10)\n", stderr);
		return 2;
	}
	OK(setenv("FI_TERN_IFACE", "lo", false));
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	CHECK(board != MAP_FAILED);
	for (int i = 0; i < WORKERS; i++)
		board->slots[i].life = 1;
	for (int i = 0; i < WORKERS; i++)
		start(i);
	supervise(seconds * 1000);
	return 0;
}
