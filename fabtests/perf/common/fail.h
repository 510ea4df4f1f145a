/* Giving up. A measurement that met an error is worthless, so every error ends the process. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Prints the message after the program's name, runs the hook, and exits with status 1. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The hook runs at most once, so it may fail too. */
void fail_set_hook(void (*hook)(void *arg, const char *message), void *arg);

/* Ends the process after this long, even inside a call that never returns. Replaces the last. */
void fail_after(uint64_t limit_ns);

/* Returns the result of a system call unless it is negative. */
long must_sys(long result, const char *what);

/* Zeroed memory. */
void *must_alloc(size_t count, size_t size);
