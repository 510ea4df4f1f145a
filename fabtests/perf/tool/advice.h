/* What limits the path, and its remedy, from tern's statistics. Other providers yield none. */
#pragma once
#include "common/fabric.h"

struct advice_sink {
	/* `topic` is one word, for programs; `text` is a sentence or two, for people. */
	void (*emit)(void *arg, const char *topic, const char *text);
	void *arg;
};

/* After the measurements. */
void advice_on_path(struct fabric *fabric, const struct advice_sink *sink);

/* After a failure, when the control connection did work. */
void advice_on_failure(struct fabric *fabric, const struct advice_sink *sink);
