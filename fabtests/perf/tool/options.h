/* The command line. See tern-perf(1). */
#pragma once
#include "tool/test.h"

#define OPTIONS_SIZES_MAX 256

struct options {
	bool server, once, json;
	const char *host; /* to connect to, or to listen on (NULL for every address) */
	const char *port;
	uint64_t timeout_ns;
	struct fabric_config fabric;

	bool kinds[TEST_KINDS], ops[TEST_OPS];
	size_t sizes[OPTIONS_SIZES_MAX];
	size_t size_count; /* 0: each kind of test has its own default */
	struct test test;  /* what all tests have in common */
};

/* Exits after --help, --version or a mistake. */
void options_parse(struct options *options, int argc, char **argv);
