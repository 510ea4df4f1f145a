/* The client's output: tables for people, or a JSON object a line. Each row is flushed. */
#pragma once
#include "tool/test.h"

struct report {
	bool json;
	const char *provider;
	bool has_notes;
};

void report_begin(struct report *report, const struct fabric *fabric, bool json);

/* Starts a table, for tests that differ only in size. */
void report_heading(const struct report *report, const struct test *test);
void report_row(const struct report *report, const struct test *test, const struct result *result);
void report_note(struct report *report, const char *side, const char *topic, const char *text);
