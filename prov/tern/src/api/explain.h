/* The causes of failures, in words. */
#pragma once
#include "channel/cause.h"
#include "link/device.h"

/* What a kind of cause means, without the details. Any number is safe. */
const char *tern_explain_kind(int kind);

/* What the user should look at, if a peer's failure is the cause. Otherwise NULL. */
const char *tern_explain_remedy(uint32_t kind);

/* Names the peer and what happened to it, cut short to fit size. */
void tern_explain(const struct tern_device *device, const struct tern_cause *cause, char *text,
		  size_t size);
