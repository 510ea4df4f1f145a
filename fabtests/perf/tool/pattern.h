/* Data that shows damage: every byte depends on its message's number and its own offset. */
#pragma once
#include "common/transfer.h"

void pattern_fill(char *buffer, size_t size, uint64_t number);

/* Fails, naming the first wrong byte, unless the buffer holds that message's pattern. */
void pattern_verify(const char *buffer, size_t size, uint64_t number);

/* The same for a received message, which must also have the right length. */
void pattern_verify_received(const struct slot *slot, size_t size, uint64_t number);
