#include "api/notice.h"

#include <ctype.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api/explain.h"
#include "api/profile.h"
#include "util/cancel.h"
#include "util/clock.h"

#define FAILURE_INTERVAL_NS (10 * TERN_SECOND)
#define PREFIX "FI_TERN_"
#define NAME_MAX_LEN 64
#define MAX_TYPOS 2

/* One write, so that the lines of many ranks do not mix. A pipe with no reader must not kill. */
static void write_line(const char *host, const char *text)
{
	sigset_t broken_pipe, old, pending;

	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, &old);
	sigpending(&pending);
	if ((fprintf(stderr, "tern: %s (pid %d): %s\n", host, (int)getpid(), text) < 0 ||
	     fflush(stderr)) &&
	    !sigismember(&pending, SIGPIPE))
		sigtimedwait(&broken_pipe, NULL, &(struct timespec){ 0 });
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

__attribute__((format(printf, 1, 2))) static void say(const char *format, ...)
{
	int cancel_state = tern_cancel_disable();
	char host[HOST_NAME_MAX + 1] = "", text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	for (char *at = text; *at; at++)
		if (iscntrl((unsigned char)*at))
			*at = '?';
	gethostname(host, sizeof(host) - 1);
	write_line(host, text);
	tern_cancel_restore(cancel_state);
}

static bool failure_is_due(void)
{
	static _Atomic uint64_t next_ns;
	uint64_t now_ns = tern_clock_ns(), due_ns = atomic_load(&next_ns);

	return now_ns >= due_ns &&
	       atomic_compare_exchange_strong(&next_ns, &due_ns, now_ns + FAILURE_INTERVAL_NS);
}

void tern_notice_failure(const struct tern_settings *settings, const struct tern_device *device,
			 const struct tern_cause *cause)
{
	const char *remedy = tern_explain_remedy(cause->kind);
	char text[TERN_ERR_DATA_MAX];
	int cancel_state;

	if (!remedy || settings->quiet || !failure_is_due())
		return;
	cancel_state = tern_cancel_disable();
	if (cause->kind == TERN_CAUSE_TIMED_OUT && tern_nic_is_down(&device->nic))
		remedy = "This host's interface is down or has no carrier: check its cable";
	tern_cancel_restore(cancel_state);
	tern_explain(device, cause, text, sizeof(text));
	say("on %s, %s. %s.", device->domain_name, text, remedy);
}

/* Levenshtein's distance, ignoring case. a has len bytes, at most NAME_MAX_LEN. */
static size_t typos_between(const char *a, size_t len, const char *b)
{
	size_t row[NAME_MAX_LEN + 1];

	for (size_t i = 0; i <= len; i++)
		row[i] = i;
	for (; *b; b++) {
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= len; i++) {
			size_t replaced = diagonal + (toupper((unsigned char)a[i - 1]) != *b);

			diagonal = row[i];
			row[i] = tern_min(replaced, tern_min(row[i], row[i - 1]) + 1);
		}
	}
	return row[len];
}

/* variable is NAME=VALUE, and starts with PREFIX in either case. */
static void check_spelling(const char *variable)
{
	const char *name = variable + strlen(PREFIX), *nearest = NULL, *setting;
	size_t len = tern_min(strcspn(name, "="), NAME_MAX_LEN), fewest = MAX_TYPOS + 1;
	int shown = (int)(strlen(PREFIX) + len);

	for (size_t i = 0; (setting = tern_settings_name(i)); i++) {
		size_t typos = typos_between(name, len, setting);

		if (typos < fewest) {
			fewest = typos;
			nearest = setting;
		}
	}
	if (!nearest)
		say("%.*s is no setting, and is ignored. `fi_info -g TERN` lists them.", shown,
		    variable);
	else if (fewest || strncmp(variable, PREFIX, strlen(PREFIX)) != 0 ||
		 strncmp(name, nearest, len) != 0)
		say("%.*s is no setting, and is ignored. Did you mean " PREFIX "%s?", shown,
		    variable, nearest);
}

void tern_notice_settings(const struct tern_settings *settings)
{
	static atomic_flag spelling_checked = ATOMIC_FLAG_INIT, invalid_named = ATOMIC_FLAG_INIT;

	if (settings->quiet)
		return;
	if (!atomic_flag_test_and_set(&spelling_checked))
		for (char **variable = environ; variable && *variable; variable++)
			if (!strncasecmp(*variable, PREFIX, strlen(PREFIX)))
				check_spelling(*variable);
	if (settings->invalid.name && !atomic_flag_test_and_set(&invalid_named))
		say(PREFIX "%s=\"%.200s\" is not valid, so tern offers nothing. %s.",
		    settings->invalid.name, settings->invalid.text, settings->invalid.help);
}

void tern_notice_no_device(const struct tern_settings *settings)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;
	const char *iface = settings->link.iface, *rails = settings->link.rails;

	if ((*iface || *rails) && !settings->quiet && !atomic_flag_test_and_set(&said))
		say("FI_TERN_%s=\"%s\" selects no interface that is up here, so tern offers "
		    "nothing. `ip -brief address` lists them.",
		    *iface ? "IFACE" : "RAILS", *iface ? iface : rails);
}

void tern_notice_no_key(const struct tern_settings *settings)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;

	if (!settings->quiet && !atomic_flag_test_and_set(&said))
		say(TERN_NO_KEY_TEXT);
}
