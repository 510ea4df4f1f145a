#include "api/fid.h"

#include <inttypes.h>

int tern_unsupported(const char *what)
{
	return TERN_FAIL(FI_ENOSYS, FI_LOG_CORE, "%s is not supported\n", what);
}

int tern_no_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return tern_unsupported("binding to this object");
}

int tern_no_control(struct fid *fid, int command, void *arg)
{
	return TERN_FAIL(FI_ENOSYS, FI_LOG_CORE, "this object has no fi_control command %d\n",
			 command);
}

/* Clients routinely probe for other providers' extensions, so these two do not warn. */
int tern_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	TERN_INFO(FI_LOG_CORE, "this object has no extension %s\n", name ? name : "without a name");
	return -FI_ENOSYS;
}

int tern_no_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context)
{
	return tern_no_ops_open(fid, name, flags, NULL, context);
}

/* fi_tostr ignores the result, and shows whatever is in buf. */
int tern_no_tostr(const struct fid *fid, char *buf, size_t len)
{
	if (len)
		buf[0] = '\0';
	return -FI_ENOSYS;
}

int tern_check_flags(const char *call, uint64_t flags, uint64_t allowed)
{
	if (!(flags & ~allowed))
		return 0;
	return TERN_FAIL(FI_EBADFLAGS, FI_LOG_CORE, "%s does not support flags 0x%" PRIx64 "\n",
			 call, flags & ~allowed);
}
