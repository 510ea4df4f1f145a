/* FI_TERN_STATS: writing records to a file, or to standard error. */
#pragma once
#include "api/stats_record.h"

/*
 * Appends the record in one write, so that processes can share a file. In the path, %p is the
 * process id and %h the host's name; an empty one is standard error. Logs failures.
 */
void tern_stats_file_append(const struct tern_stats_record *record, enum tern_stats_format format,
			    const char *path);
