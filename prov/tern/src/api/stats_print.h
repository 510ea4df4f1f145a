/* A record as text or JSON. Files and tern-stat get the same fields, from the same tables. */
#pragma once
#include <stdio.h>

#include "api/stats_record.h"

/* JSON is one line. Text is a line for the endpoint, and one for each item of its lists. */
void tern_stats_print(FILE *out, const struct tern_stats_record *record,
		      enum tern_stats_format format);
