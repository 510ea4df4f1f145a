/*
 * The shared memory object behind a named address vector, and its locks. They are the kernel's, so
 * a process that is killed holds none. The last user removes the object; if that one was killed,
 * the next to open it starts afresh. Calls return 0 or a logged -FI_E*, with cancellation disabled.
 */
#pragma once
#include "link/device.h"

struct tern_av_file {
	int fd;
	char path[64];
};

/*
 * Opens the object of this user, device and name, and leaves it locked. It is empty if nobody else
 * has it open; unless creates is set, that gives -FI_ENOENT instead.
 */
int tern_av_file_open(struct tern_av_file *file, const struct tern_device *device, const char *name,
		      bool creates);

/* Call without the lock. */
void tern_av_file_close(struct tern_av_file *file);

/* The lock admits one writer, of any thread or process. */
int tern_av_file_lock(const struct tern_av_file *file);
void tern_av_file_unlock(const struct tern_av_file *file);

/* 0 if it is unknown. */
uint64_t tern_av_file_size(const struct tern_av_file *file);

/* Allocates the memory now, so that a full file system cannot raise SIGBUS later. */
int tern_av_file_grow(const struct tern_av_file *file, uint64_t size);
