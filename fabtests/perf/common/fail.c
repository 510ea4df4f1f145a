#include "common/fail.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"

static void (*fail_hook)(void *arg, const char *message);
static void *fail_hook_arg;

void fail(const char *format, ...)
{
	void (*hook)(void *, const char *) = fail_hook;
	char message[512];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	fflush(stdout);
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
	fail_hook = NULL;
	if (hook)
		hook(fail_hook_arg, message);
	/* Not exit: a provider's destructor may wait for the peer that has just failed. */
	_exit(EXIT_FAILURE);
}

void fail_set_hook(void (*hook)(void *arg, const char *message), void *arg)
{
	fail_hook = hook;
	fail_hook_arg = arg;
}

static void on_alarm(int signal_number)
{
	static const char message[] = "giving up: this step has taken far too long\n";
	ssize_t written = write(STDERR_FILENO, message, sizeof(message) - 1);

	(void)written;
	_exit(EXIT_FAILURE);
}

void fail_after(uint64_t limit_ns)
{
	signal(SIGALRM, on_alarm);
	alarm((unsigned)(limit_ns / NS_PER_S) + 1);
}

long must_sys(long result, const char *what)
{
	if (result < 0)
		fail("%s: %s", what, strerror(errno));
	return result;
}

void *must_alloc(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		fail("no memory for %zu items of %zu bytes", count, size);
	return memory;
}
