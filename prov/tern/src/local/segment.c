#include "local/segment.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "util/cancel.h"

#define SIZE_SEALS (F_SEAL_SHRINK | F_SEAL_GROW)

uint64_t tern_place(void)
{
	struct {
		char boot_id[40];
		uint64_t user, network, processes;
	} facts = { .user = geteuid() };
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	struct stat network, processes;
	bool known;

	if (fd < 0)
		return 0;
	known = read(fd, facts.boot_id, sizeof(facts.boot_id)) > 0 &&
		!stat("/proc/thread-self/ns/net", &network) &&
		!stat("/proc/thread-self/ns/pid", &processes);
	close(fd);
	if (!known)
		return 0;
	facts.network = network.st_ino;
	facts.processes = processes.st_ino;
	return XXH3_64bits(&facts, sizeof(facts));
}

static uint64_t limit_of(int resource)
{
	struct rlimit limit;

	return getrlimit(resource, &limit) ? 0 : limit.rlim_cur;
}

/*
 * The network path works without these descriptors, so the application keeps the last quarter of
 * its own. Growing a file past its limit would raise SIGXFSZ.
 */
static bool is_affordable(int fd, size_t size)
{
	return (uint64_t)fd < limit_of(RLIMIT_NOFILE) / 4 * 3 && size <= limit_of(RLIMIT_FSIZE);
}

static void *map(int fd, size_t size, bool writable)
{
	void *segment =
		mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);

	return segment == MAP_FAILED ? NULL : segment;
}

static void *create(size_t size, bool peers_write, struct tern_segment_name *name)
{
	int seals = SIZE_SEALS | F_SEAL_SEAL | (peers_write ? 0 : F_SEAL_FUTURE_WRITE);
	int fd = memfd_create("tern", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	void *segment = NULL;
	struct stat file;

	name->fd = -1;
	if (fd < 0)
		return NULL;
	if (!is_affordable(fd, size) || fchmod(fd, S_IRUSR | S_IWUSR) || fstat(fd, &file) ||
	    fallocate(fd, 0, 0, (off_t)size) || !(segment = map(fd, size, true)) ||
	    fcntl(fd, F_ADD_SEALS, seals)) {
		tern_segment_unmap(segment, size);
		close(fd);
		return NULL;
	}
	*name = (struct tern_segment_name){ file.st_ino, fd };
	return segment;
}

void *tern_segment_create(size_t size, bool peers_write, struct tern_segment_name *name)
{
	void *segment;

	TERN_UNCANCELLED(segment = create(size, peers_write, name));
	return segment;
}

static bool is_segment(const struct stat *file, const struct tern_segment_name *name, size_t size)
{
	return S_ISREG(file->st_mode) && !file->st_nlink && file->st_ino == name->inode &&
	       file->st_uid == geteuid() && file->st_size == (off_t)size;
}

static bool is_sealed(int fd)
{
	int seals = fcntl(fd, F_GET_SEALS);

	return seals >= 0 && (seals & SIZE_SEALS) == SIZE_SEALS;
}

void *tern_segment_open(pid_t pid, const struct tern_segment_name *name, size_t size, bool writable)
{
	void *segment = NULL;
	struct stat file;
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, (int)name->fd);
	/* The peer chose the path, and merely opening a device can have effects. */
	if (stat(path, &file) || !is_segment(&file, name, size))
		return NULL;
	TERN_UNCANCELLED(fd = open(path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOCTTY |
						 O_NONBLOCK));
	if (fd < 0)
		return NULL;
	if (is_sealed(fd) && !fstat(fd, &file) && is_segment(&file, name, size))
		segment = map(fd, size, writable);
	tern_close_uncancelled(fd);
	return segment;
}

void tern_segment_unmap(const void *segment, size_t size)
{
	if (segment)
		munmap((void *)segment, size);
}

void tern_segment_close(struct tern_segment_name *name)
{
	if (name->fd >= 0)
		tern_close_uncancelled((int)name->fd);
	name->fd = -1;
}
