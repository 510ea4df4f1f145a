/* The server: one client at a time, each in a process of its own so that no failure ends it. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/fail.h"
#include "tool/advice.h"
#include "tool/session.h"
#include "tool/tcp.h"

static void send_advice(void *control, const char *topic, const char *text)
{
	control_send(control, "note %s %s", topic, text);
}

static void on_failure(void *control, const char *message)
{
	control_send_error(control, message);
}

static void serve_tests(struct session *session)
{
	char *rest;

	while ((rest = control_match(control_receive(&session->control), "test"))) {
		struct test test;
		size_t window;

		test_parse(&test, rest);
		window = test.window;
		test_fit(&test, &session->fabric);
		if (test.window != window)
			fail("the server can keep only %zu operations in flight", test.window);
		test_run(&test, session, NULL);
		control_send(&session->control, "done");
	}
}

static void serve(const struct options *options, int fd)
{
	static struct session session;
	struct control *control = &session.control;
	struct fabric_config config = options->fabric;
	char *rest;

	control_init(control, fd, options->timeout_ns);
	fail_set_hook(on_failure, control);
	rest = control_expect(control, SESSION_GREETING);
	config.rma = control_number(&rest, 0, 1);
	config.sleep = control_number(&rest, 0, 1);
	config.provider = rest ? rest : "";
	session_open(&session, config);
	serve_tests(&session);
	advice_on_path(&session.fabric, &(struct advice_sink){ send_advice, control });
	control_send(control, "bye");
	session_close(&session);
}

int server_main(const struct options *options)
{
	int listener = tcp_listen(options->host, options->port), status;

	printf("listening on TCP port %s\n", options->port);
	fflush(stdout);
	do {
		int fd = tcp_accept(listener);
		pid_t child = (pid_t)must_sys(fork(), "fork");

		if (!child) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			close(listener);
			serve(options, fd);
			return EXIT_SUCCESS;
		}
		close(fd);
		must_sys(waitpid(child, &status, 0), "waitpid");
	} while (!options->once);
	return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
