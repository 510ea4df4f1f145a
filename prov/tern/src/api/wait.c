#include "api/wait.h"

#include "api/fid.h"
#include "util/clock.h"

int tern_wait_init(struct tern_wait_obj *wait, enum fi_wait_obj kind, struct tern_lock *lock,
		   struct tern_waker *waker)
{
	bool offers_fd = kind == FI_WAIT_FD || kind == FI_WAIT_UNSPEC;

	if (!offers_fd && kind != FI_WAIT_NONE && kind != FI_WAIT_YIELD)
		return tern_unsupported(
			"a wait object other than FI_WAIT_NONE, UNSPEC, FD or YIELD");
	tern_wait_obj_init(wait, offers_fd, lock, waker);
	return 0;
}

uint64_t tern_wait_deadline_ns(int timeout_ms)
{
	return timeout_ms < 0 ? TERN_NEVER : tern_clock_ns() + timeout_ms * TERN_MS;
}

int tern_wait_control(struct tern_wait_obj *wait, struct fid *fid, int command, void *arg)
{
	int ret;

	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return tern_no_control(fid, command, arg);
	if (!arg)
		return TERN_FAIL(FI_EINVAL, FI_LOG_CORE, "fi_control needs an argument\n");
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)arg = wait->offers_fd ? FI_WAIT_FD : FI_WAIT_NONE;
		return 0;
	}
	if (!wait->offers_fd)
		return TERN_FAIL(FI_ENODATA, FI_LOG_CORE,
				 "FI_GETWAIT: this object has no wait object\n");
	tern_wait_obj_lock(wait);
	ret = tern_wait_obj_open_fd(wait);
	if (!ret)
		*(int *)arg = wait->fd;
	tern_lock_release(wait->lock);
	return ret;
}
