/* Logging through libfabric, for api/ and link/. The layers between report through callbacks. */
#pragma once
#include <errno.h>
#include <rdma/providers/fi_log.h>

#include "util/cancel.h"

extern struct fi_provider tern_provider;

#define TERN_WARN(subsystem, ...) TERN_UNCANCELLED(FI_WARN(&tern_provider, subsystem, __VA_ARGS__))
#define TERN_INFO(subsystem, ...) TERN_UNCANCELLED(FI_INFO(&tern_provider, subsystem, __VA_ARGS__))

/* For what the network can trigger: each call site logs once per FI_LOG_INTERVAL. */
#define TERN_WARN_SPARSE(subsystem, ...)                                                           \
	TERN_UNCANCELLED(FI_WARN_SPARSE(&tern_provider, subsystem, __VA_ARGS__))
