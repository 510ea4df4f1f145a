/* libfabric's arguments for wait objects, which queues and counters share. */
#pragma once
#include <rdma/fi_eq.h>

#include "progress/wait_obj.h"

/* tern_wait_obj_init for one of libfabric's kinds. 0, or a logged -FI_E* if tern lacks it. */
int tern_wait_init(struct tern_wait_obj *wait, enum fi_wait_obj kind, struct tern_lock *lock,
		   struct tern_waker *waker);

/* The deadline for one of libfabric's timeouts, which is infinite if negative. */
uint64_t tern_wait_deadline_ns(int timeout_ms);

/* fi_control's FI_GETWAIT and FI_GETWAITOBJ. It takes the lock itself. */
int tern_wait_control(struct tern_wait_obj *wait, struct fid *fid, int command, void *arg);
