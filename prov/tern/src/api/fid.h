/* Shared by all of libfabric's objects: logging errors, and stubs for unsupported calls. */
#pragma once
#include <rdma/fabric.h>

#include "util/base.h"
#include "util/log.h"

/* Logs a warning and yields the negated error code. */
#define TERN_FAIL(code, subsystem, ...)                                                            \
	__extension__({                                                                            \
		TERN_WARN(subsystem, __VA_ARGS__);                                                 \
		-(code);                                                                           \
	})

/* Logs that tern lacks something, and returns -FI_ENOSYS. */
int tern_unsupported(const char *what);

/* Defines no_<call>, to fill the slot of fi_<call>. */
#define TERN_UNSUPPORTED(type, call, ...)                                                          \
	static type no_##call(__VA_ARGS__)                                                         \
	{                                                                                          \
		return tern_unsupported("fi_" #call);                                              \
	}

int tern_no_bind(struct fid *fid, struct fid *other, uint64_t flags);
int tern_no_control(struct fid *fid, int command, void *arg);
int tern_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);
int tern_no_tostr(const struct fid *fid, char *buf, size_t len);
int tern_no_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context);

#define TERN_FID_OPS(close_fn, bind_fn, control_fn, ops_open_fn)                                   \
	{                                                                                          \
		.size = sizeof(struct fi_ops), .close = (close_fn), .bind = (bind_fn),             \
		.control = (control_fn), .ops_open = (ops_open_fn), .tostr = tern_no_tostr,        \
		.ops_set = tern_no_ops_set,                                                        \
	}

/* The size of an op table up to and including a slot, whatever later headers have added. */
#define TERN_OPS_SIZE(type, last_slot) (offsetof(type, last_slot) + sizeof(void (*)(void)))

/* 0, or a logged -FI_EBADFLAGS if flags has any beyond those allowed. */
int tern_check_flags(const char *call, uint64_t flags, uint64_t allowed);
