/*
 * Runs the chosen tests, each in a new process, and reports in TAP. A test's output is shown if it
 * fails. Criterion's workers do not suit tests that enter namespaces and assert in several
 * processes.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <getopt.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/test.h"

#define SKIPPED 77 /* a test's exit status */
#define TEXT_MAX 256

static const char usage[] =
	"Usage: tern-blackbox [--short] [--local] [--list] [PATTERN...]\n"
	"Runs the tests whose SUITE or SUITE/NAME matches a pattern, or all.\n"
	"  --short  only the subset for slow machines: messages, RMA, atomics, restart, close\n"
	"  --local  only those that can run through shared memory, which FI_TERN_SHM decides\n"
	"  --list   names the tests without running them\n"
	"FI_TERN_LINK, FI_TERN_CORE_PROVIDER, FI_TERN_IFACE and FI_TERN_FAULTS choose the link.\n"
	"TERN_TEST_SLOWDOWN=N multiplies every time limit.\n";

static struct test *tests, **last_test = &tests;
static char *skip_reason; /* shared with the test's process */

void test_register(struct test *test)
{
	*last_test = test;
	last_test = &test->next;
}

void skip(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(skip_reason, TEXT_MAX, format, arguments);
	va_end(arguments);
	_exit(SKIPPED);
}

/* Libraries that libfabric loads catch these, and leave backtrace files lying around. */
static void restore_fatal_signals(void)
{
	signal(SIGABRT, SIG_DFL);
	signal(SIGINT, SIG_DFL);
	signal(SIGTERM, SIG_DFL);
}

static void show_output(int fd)
{
	FILE *output = fdopen(dup(fd), "r");
	char line[4096];

	CHECK(output);
	rewind(output);
	while (fgets(line, sizeof(line), output))
		printf("# %.*s\n", (int)strcspn(line, "\n"), line);
	fclose(output);
}

static bool run(const struct test *test, int number, const char *name)
{
	int output = memfd_create("output", MFD_CLOEXEC), status;
	bool skipped;
	pid_t pid;

	OK(fcntl(output, F_SETFL, O_APPEND));
	fflush(stdout);
	pid = fork();
	CHECK(pid >= 0);
	if (pid == 0) {
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
		alarm(3 * patience_ms() / 1000);
		test_run(test);
		exit(0);
	}
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	skipped = WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED;
	if (skipped) {
		printf("ok %d - %s # SKIP %s\n", number, name, skip_reason);
	} else if (status == 0) {
		printf("ok %d - %s\n", number, name);
	} else {
		printf("not ok %d - %s\n", number, name);
		show_output(output);
		if (WIFSIGNALED(status))
			printf("# %s\n", WTERMSIG(status) == SIGALRM ? "Out of time"
								     : strsignal(WTERMSIG(status)));
	}
	close(output);
	return skipped || status == 0;
}

static bool chosen(const char *name, char **patterns)
{
	for (char **pattern = patterns; *pattern; pattern++)
		if (fnmatch(*pattern, name, FNM_LEADING_DIR) == 0)
			return true;
	return !*patterns;
}

static int run_chosen(char **patterns, bool only_short, bool only_local, bool only_list)
{
	bool passed = true;
	int count = 0;

	for (const struct test *test = tests; test; test = test->next) {
		const char *suite = basename(test->file);
		char name[TEXT_MAX];

		snprintf(name, sizeof(name), "%.*s/%s", (int)strcspn(suite, "."), suite,
			 test->name);
		if (!chosen(name, patterns) || (only_short && !(test->flags & SHORT)) ||
		    (only_local && test_needs_network_path(test)))
			continue;
		count++;
		if (only_list)
			puts(name);
		else
			passed &= run(test, count, name);
	}
	if (!count)
		fputs("No test matches.\n", stderr);
	else if (!only_list)
		printf("1..%d\n", count);
	return !(passed && count);
}

int main(int argc, char **argv)
{
	int only_short = false, only_local = false, only_list = false, choice;
	const struct option options[] = { { "short", no_argument, &only_short, true },
					  { "local", no_argument, &only_local, true },
					  { "list", no_argument, &only_list, true },
					  { "help", no_argument, NULL, 'h' },
					  { 0 } };

	restore_fatal_signals();
	if (argc == 3 && strcmp(argv[1], ROLE_OPTION) == 0) {
		role_play(argv[2]);
		test_clean_up();
		return 0;
	}
	while ((choice = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		if (choice) {
			fputs(usage, choice == 'h' ? stdout : stderr);
			return choice == 'h' ? 0 : 2;
		}
	}
	skip_reason =
		mmap(NULL, TEXT_MAX, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(skip_reason != MAP_FAILED);
	if (!only_list)
		test_prepare();
	return run_chosen(argv + optind, only_short, only_local, only_list);
}
