/* fi_trigger(3): operations with FI_TRIGGER, and the deferred work queue. */
#pragma once
#include "api/ep.h"

/* Posts an operation that has FI_TRIGGER. It takes the lock itself. */
__attribute__((cold)) ssize_t tern_post_triggered(struct fid_ep *fid,
						  const struct tern_operation *operation);

/* A domain's fi_control. */
int tern_work_control(struct fid *fid, int command, void *arg);
