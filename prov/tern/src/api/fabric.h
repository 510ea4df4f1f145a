/* The fabric: the parent of domains and event queues. */
#pragma once
#include <stdatomic.h>
#include <unistd.h>

#include "api/fid.h"

struct tern_fabric {
	struct fid_fabric fid;
	atomic_uint children;
	pid_t pid;
};

int tern_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid, void *context);

/*
 * True in a forked child, for the parent's objects. Closing them there does nothing: their sockets
 * and epoll sets are the parent's too, and a thread that the child lacks may hold their lock.
 */
static inline bool tern_fabric_inherited(const struct tern_fabric *fabric)
{
	return fabric->pid != getpid();
}
