#include "tool/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"

static const struct {
	const char *heading, *key;
	unsigned per_mille;
} percentiles[] = {
	{ "median", "p50_us", 500 }, { "90%", "p90_us", 900 },	{ "99%", "p99_us", 990 },
	{ "99.9%", "p999_us", 999 }, { "max", "max_us", 1000 },
};
#define PERCENTILES (sizeof(percentiles) / sizeof(*percentiles))

static void print_json_string(char before, const char *key, const char *text)
{
	printf("%c\"%s\":\"", before, key);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			putchar('\\');
		putchar((unsigned char)*text < ' ' ? ' ' : *text);
	}
	putchar('"');
}

/* One figure of a row: a column, or a member of the object. */
static void print_figure(const struct report *report, const char *key, int decimals, double value)
{
	if (report->json)
		printf(",\"%s\":%.*g", key, decimals ? 6 : 17, value);
	else
		printf(" %10.*f", decimals, value);
}

void report_begin(struct report *report, const struct fabric *fabric, bool json)
{
	*report = (struct report){ .json = json, .provider = fabric->info->fabric_attr->prov_name };
	if (!json)
		printf("provider %s, domain %s\n", report->provider,
		       fabric->info->domain_attr->name);
}

void report_heading(const struct report *report, const struct test *test)
{
	if (report->json)
		return;
	printf("\n%s %s%s", test_op_names[test->op], test_kind_names[test->kind],
	       test->check ? ", data checked" : "");
	if (test->kind == TEST_LATENCY) {
		printf(" (microseconds, %s)\n %10s %10s %10s",
		       test->op == OP_SEND ? "half a round trip" : "to completion", "bytes",
		       "count", "mean");
		for (size_t i = 0; i < PERCENTILES; i++)
			printf(" %10s", percentiles[i].heading);
		if (test->bulk_size)
			printf(" %10s", "bulk MB/s");
		putchar('\n');
	} else {
		printf("\n %10s %10s %10s %10s %10s\n", "bytes", "count", "window", "M/s", "MB/s");
	}
	fflush(stdout);
}

static void print_latency(const struct report *report, const struct test *test,
			  const struct result *result)
{
	double us_per_ns = test->op == OP_SEND ? 0.0005 : 0.001;

	print_figure(report, "mean_us", 2,
		     us_per_ns * (double)result->elapsed_ns / (double)result->count);
	for (size_t i = 0; i < PERCENTILES; i++)
		print_figure(report, percentiles[i].key, 2,
			     us_per_ns * (double)histogram_percentile(&result->round_trips,
								      percentiles[i].per_mille));
	if (test->bulk_size)
		print_figure(report, "bulk_mb_per_s", 1,
			     1000 * (double)result->bulk_count * (double)test->bulk_size /
				     (double)result->elapsed_ns);
}

void report_row(const struct report *report, const struct test *test, const struct result *result)
{
	double per_us = 1000 * (double)result->count / (double)result->elapsed_ns;

	if (report->json) {
		print_json_string('{', "provider", report->provider);
		print_json_string(',', "test", test_kind_names[test->kind]);
		print_json_string(',', "op", test_op_names[test->op]);
		printf(",\"checked\":%s", test->check ? "true" : "false");
		print_figure(report, "seconds", 3, (double)result->elapsed_ns / NS_PER_S);
	}
	print_figure(report, "bytes", 0, (double)test->size);
	print_figure(report, "count", 0, (double)result->count);
	if (test->kind == TEST_LATENCY) {
		print_latency(report, test, result);
	} else {
		print_figure(report, "window", 0, (double)result->window);
		print_figure(report, "million_per_s", 4, per_us);
		print_figure(report, "mb_per_s", 1, per_us * (double)test->size);
	}
	puts(report->json ? "}" : "");
	fflush(stdout);
}

void report_note(struct report *report, const char *side, const char *topic, const char *text)
{
	if (report->json) {
		print_json_string('{', "note", topic);
		print_json_string(',', "side", side);
		print_json_string(',', "text", text);
		puts("}");
	} else {
		printf("%s  %s: %s\n", report->has_notes ? "" : "\nWhat limits this path\n", side,
		       text);
	}
	report->has_notes = true;
	fflush(stdout);
}
