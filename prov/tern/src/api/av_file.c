#include "api/av_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/fid.h"
#include "progress/descriptors.h"

/*
 * Each user holds a read lock on one byte. That lock belongs to the open file, so that two users in
 * one process see each other. The writer's lock belongs to the process, so that a forked child does
 * not keep it when its parent is killed.
 */
#define USERS_BYTE 0
#define WRITER_BYTE 1

/* A process's lock does not keep out its own threads, and closing any descriptor releases it. */
static pthread_mutex_t writer = PTHREAD_MUTEX_INITIALIZER;

static void reset_in_child(void)
{
	pthread_mutex_init(&writer, NULL);
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, reset_in_child);
}

static struct flock lock_on(off_t byte, short type)
{
	return (struct flock){ .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1 };
}

static int apply(int fd, int command, struct flock *lock)
{
	while (fcntl(fd, command, lock))
		if (errno != EINTR)
			return tern_system_error("locking a named address vector");
	return 0;
}

static int set_lock(int fd, int command, off_t byte, short type)
{
	struct flock lock = lock_on(byte, type);

	return apply(fd, command, &lock);
}

static bool has_other_users(int fd)
{
	struct flock lock = lock_on(USERS_BYTE, F_WRLCK);

	return apply(fd, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK;
}

static void choose_path(struct tern_av_file *file, const struct tern_device *device,
			const char *name)
{
	uint8_t digest[crypto_generichash_BYTES_MIN];
	char hex[2 * sizeof(digest) + 1];
	crypto_generichash_state state;
	struct stat network = { 0 }; /* two namespaces may have interfaces that look alike */

	stat("/proc/thread-self/ns/net", &network);
	crypto_generichash_init(&state, NULL, 0, sizeof(digest));
	crypto_generichash_update(&state, (const uint8_t *)&network.st_ino, sizeof(network.st_ino));
	crypto_generichash_update(&state, device->addr.bytes, sizeof(device->addr.bytes));
	crypto_generichash_update(&state, (const uint8_t *)device->domain_name,
				  strlen(device->domain_name) + 1);
	crypto_generichash_update(&state, (const uint8_t *)name, strlen(name));
	crypto_generichash_final(&state, digest, sizeof(digest));
	snprintf(file->path, sizeof(file->path), "/tern-av-%u-%s", geteuid(),
		 sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest)));
}

static int no_such_vector(void)
{
	return TERN_FAIL(FI_ENOENT, FI_LOG_AV, "no process has that address vector open\n");
}

/* Locks a newly opened object and becomes its user. -FI_EAGAIN if it has been removed meanwhile. */
static int join(const struct tern_av_file *file, bool creates)
{
	struct stat status;
	int ret;

	if (fstat(file->fd, &status) || status.st_uid != geteuid() ||
	    status.st_mode & (S_IRWXG | S_IRWXO))
		return TERN_FAIL(FI_EACCES, FI_LOG_AV, "/dev/shm%s is not this user's alone\n",
				 file->path);
	ret = set_lock(file->fd, F_SETLKW, WRITER_BYTE, F_WRLCK);
	if (ret)
		return ret;
	if (!fstat(file->fd, &status) && !status.st_nlink)
		return -FI_EAGAIN;
	if (!has_other_users(file->fd)) {
		if (!creates) {
			shm_unlink(file->path);
			return no_such_vector();
		}
		if (ftruncate(file->fd, 0))
			return tern_system_error("ftruncate");
	}
	return set_lock(file->fd, F_OFD_SETLKW, USERS_BYTE, F_RDLCK);
}

int tern_av_file_open(struct tern_av_file *file, const struct tern_device *device, const char *name,
		      bool creates)
{
	int ret;

	choose_path(file, device, name);
	pthread_mutex_lock(&writer);
	do {
		file->fd =
			shm_open(file->path, O_RDWR | (creates ? O_CREAT : 0), S_IRUSR | S_IWUSR);
		if (file->fd < 0) {
			ret = errno == ENOENT && !creates ? no_such_vector()
							  : tern_system_error("shm_open");
			break;
		}
		ret = join(file, creates);
		if (ret)
			close(file->fd);
	} while (ret == -FI_EAGAIN);
	if (ret)
		pthread_mutex_unlock(&writer);
	return ret;
}

void tern_av_file_close(struct tern_av_file *file)
{
	pthread_mutex_lock(&writer);
	if (!set_lock(file->fd, F_SETLKW, WRITER_BYTE, F_WRLCK) && !has_other_users(file->fd))
		shm_unlink(file->path);
	/* A forked child may still have the file open. */
	set_lock(file->fd, F_OFD_SETLK, USERS_BYTE, F_UNLCK);
	close(file->fd);
	pthread_mutex_unlock(&writer);
}

int tern_av_file_lock(const struct tern_av_file *file)
{
	int ret;

	pthread_mutex_lock(&writer);
	ret = set_lock(file->fd, F_SETLKW, WRITER_BYTE, F_WRLCK);
	if (ret)
		pthread_mutex_unlock(&writer);
	return ret;
}

void tern_av_file_unlock(const struct tern_av_file *file)
{
	set_lock(file->fd, F_SETLK, WRITER_BYTE, F_UNLCK);
	pthread_mutex_unlock(&writer);
}

uint64_t tern_av_file_size(const struct tern_av_file *file)
{
	struct stat status;

	return fstat(file->fd, &status) ? 0 : status.st_size;
}

int tern_av_file_grow(const struct tern_av_file *file, uint64_t size)
{
	do
		errno = posix_fallocate(file->fd, 0, (off_t)size);
	while (errno == EINTR);
	return errno ? tern_system_error("allocating a named address vector in /dev/shm") : 0;
}
