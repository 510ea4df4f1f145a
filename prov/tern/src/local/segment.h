/*
 * Segments of shared memory. Each is a memfd whose pages exist and whose size is sealed, so no
 * access raises SIGBUS, and it goes when its last mapping does. A peer opens one through
 * /proc/PID/fd, which the kernel allows only to those who may inspect its maker anyway.
 */
#pragma once
#include "local/ring.h"

/*
 * A hash of this boot, our user, and our network and process namespaces: equal for processes that
 * may share memory. 0 if it cannot be found out.
 */
uint64_t tern_place(void);

/* A zeroed mapping, or NULL. Peers can open it until the caller closes name->fd. */
void *tern_segment_create(size_t size, bool peers_write, struct tern_segment_name *name);

/* Maps another process's segment. NULL unless it is sealed, of this size, and our user's. */
void *tern_segment_open(pid_t pid, const struct tern_segment_name *name, size_t size,
			bool writable);

/* Each does nothing for NULL, or for a name that is closed already. */
void tern_segment_unmap(const void *segment, size_t size);
void tern_segment_close(struct tern_segment_name *name);
