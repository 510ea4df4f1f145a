/* The client: chooses the tests, and prints their results. */
#include <stdlib.h>
#include <string.h>

#include "common/fail.h"
#include "tool/advice.h"
#include "tool/report.h"
#include "tool/session.h"
#include "tool/tcp.h"

struct client {
	const struct options *options;
	struct session session;
	struct report report;
	struct advice_sink advice;
	bool measuring;
	struct result result;
};

static void print_advice(void *arg, const char *topic, const char *text)
{
	struct client *client = arg;

	report_note(&client->report, "client", topic, text);
}

static void on_failure(void *arg, const char *message)
{
	struct client *client = arg;

	control_send_error(&client->session.control, message);
	if (client->measuring)
		advice_on_failure(&client->session.fabric, &client->advice);
}

static void measure(struct client *client, struct test test, size_t size)
{
	test.size = size;
	test_fit(&test, &client->session.fabric);
	test_send(&test, &client->session.control);
	client->result = (struct result){ 0 };
	test_run(&test, &client->session, &client->result);
	control_expect(&client->session.control, "done");
	report_row(&client->report, &test, &client->result);
}

static void measure_sizes(struct client *client, enum test_op op, enum test_kind kind)
{
	const struct options *options = client->options;
	struct test test = options->test;

	test.op = op;
	test.kind = kind;
	report_heading(&client->report, &test);
	for (size_t i = 0; i < options->size_count; i++)
		measure(client, test, options->sizes[i]);
	if (options->size_count)
		return;
	measure(client, test, kind == TEST_BANDWIDTH ? 64 << 10 : 8);
	if (kind == TEST_BANDWIDTH)
		measure(client, test, 1 << 20);
}

static void print_notes(struct client *client)
{
	struct control *control = &client->session.control;
	char *text;

	advice_on_path(&client->session.fabric, &client->advice);
	control_send(control, "end");
	/* The server closes as soon as it has answered, which a provider may take for a fault. */
	control->while_waiting = NULL;
	while ((text = control_match(control_receive(control), "note"))) {
		const char *topic = strsep(&text, " ");

		report_note(&client->report, "server", topic, text ? text : "");
	}
}

int client_main(const struct options *options)
{
	static struct client client;
	struct control *control = &client.session.control;

	client.options = options;
	client.advice = (struct advice_sink){ print_advice, &client };
	control_init(control, tcp_connect(options->host, options->port, options->timeout_ns),
		     options->timeout_ns);
	fail_set_hook(on_failure, &client);
	control_send(control, SESSION_GREETING " %d %d %s", options->fabric.rma,
		     options->fabric.sleep, options->fabric.provider);
	session_open(&client.session, options->fabric);
	report_begin(&client.report, &client.session.fabric, options->json);
	client.measuring = true;
	for (enum test_op op = 0; op < TEST_OPS; op++)
		for (enum test_kind kind = 0; kind < TEST_KINDS; kind++)
			if (options->ops[op] && options->kinds[kind])
				measure_sizes(&client, op, kind);
	print_notes(&client);
	session_close(&client.session);
	return EXIT_SUCCESS;
}
