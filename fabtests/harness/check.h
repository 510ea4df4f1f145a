/* Assertions. Any thread may use them; the first that fails ends the process with status 1. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define STRINGIFY_(token) #token
#define STRINGIFY(token) STRINGIFY_(token)
#define HERE __FILE__ ":" STRINGIFY(__LINE__)

#define FAIL(...) fail_at(HERE, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))

/* Compares two integers, and shows both if the relation does not hold. */
#define CHECK_THAT(left, relation, right)                                                          \
	do {                                                                                       \
		long long left_ = (long long)(left), right_ = (long long)(right);                  \
		if (!(left_ relation right_))                                                      \
			FAIL("not true: %s, as they are %lld and %lld",                            \
			     #left " " #relation " " #right, left_, right_);                       \
	} while (0)
#define CHECK_EQ(left, right) CHECK_THAT(left, ==, right)

/* For calls that return 0 on success. */
#define OK(call) CHECK_EQ(call, 0)

_Noreturn void fail_at(const char *where, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
