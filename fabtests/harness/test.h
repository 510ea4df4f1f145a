/*
 * All that a black-box test includes. Each test runs in a process of its own, and belongs to the
 * suite named after its file. Its nodes are closed and its buffers freed when it returns.
 */
#pragma once
#include <string.h>

#include "harness/memory.h"
#include "harness/network.h"
#include "harness/pattern.h"
#include "harness/process.h"
#include "harness/traffic.h"

enum test_flags {
	SHORT = 1 << 0,	       /* in the subset for slow machines */
	OWN_NETWORK = 1 << 1,  /* reconfigures the network: skipped unless the link runs over UDP */
	UDP_LINK = 1 << 2,     /* skipped on any other link */
	NETWORK_PATH = 1 << 3, /* is about datagrams, so it runs with FI_TERN_SHM=off */
	ANY_PATH = 1 << 4,     /* without this, OWN_NETWORK implies NETWORK_PATH */
};

struct test {
	const char *file, *name;
	void (*run)(void);
	unsigned int flags;
	struct test *next;
};

#define TEST_WITH(flags, name)                                                                     \
	static void name(void);                                                                    \
	__attribute__((constructor)) static void register_##name(void)                             \
	{                                                                                          \
		static struct test entry = { __FILE__, #name, name, flags, NULL };                 \
		test_register(&entry);                                                             \
	}                                                                                          \
	static void name(void)
#define TEST(name) TEST_WITH(0, name)

void test_register(struct test *test);

static inline bool test_needs_network_path(const struct test *test)
{
	return test->flags & NETWORK_PATH ||
	       (test->flags & (OWN_NETWORK | ANY_PATH)) == OWN_NETWORK;
}

/* Call once, before forking for the tests. */
void test_prepare(void);

/* Runs a test in this process, in a network that suits it. */
void test_run(const struct test *test);

/* Closes what a test or a role left open. */
void test_clean_up(void);

_Noreturn void skip(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets an environment variable. Do it before opening the first node. */
void set(const char *setting, const char *format, ...) __attribute__((format(printf, 2, 3)));
void use_short_timeout(void);

/* How many lines of this test's standard error, where libfabric logs, contain the text. */
int logged(const char *text);

/* A new file's path, which works in this process and its children, and vanishes with them. */
const char *temporary_file(const char *content);
