/* Time limits. They detect hangs, never slowness; TERN_TEST_SLOWDOWN multiplies them all. */
#pragma once
#include <stdint.h>

int64_t now_ms(void);
void sleep_ms(int64_t ms);

/* How long to wait for anything that must happen. */
int patience_ms(void);

/* A peer timeout for tests that wait it out, which a live peer still meets on a busy machine. */
int short_timeout_ms(void);
