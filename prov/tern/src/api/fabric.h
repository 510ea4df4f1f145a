/* The fabric: the parent of domains and event queues. */
#pragma once
#include <stdatomic.h>
#include <unistd.h>

#include "api/fid.h"
#include "link/device.h"
#include "util/list.h"

struct tern_fabric {
	struct fid_fabric fid;
	atomic_uint children;
	pid_t pid;
	struct tern_list registered;
	char name[TERN_DEVICE_NAME_MAX];
};

int tern_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid, void *context);

/*
 * True for the parent's objects in a forked child. Closing them there only lets go of ports: the
 * parent shares their sockets and epoll sets, and one of its threads may have held their lock at
 * the fork.
 */
static inline bool tern_fabric_inherited(const struct tern_fabric *fabric)
{
	return fabric->pid != getpid();
}
