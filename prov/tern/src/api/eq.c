#include "api/eq.h"

#include <stdio.h>
#include <string.h>

#include "util/compat.h"

/* Unread events, unless the application asks for more. Past it, fi_eq_write gives -FI_EAGAIN. */
#define WRITE_LIMIT (UINT32_C(1) << 20)

struct event {
	struct tern_list node;
	uint32_t kind;
	int err; /* if set, bytes hold a struct fi_eq_entry */
	size_t len;
	uint8_t bytes[];
};

/* Needs the lock, as do first and drop. */
static int add(struct tern_eq *eq, uint32_t kind, int err, const void *bytes, size_t len)
{
	struct event *event = malloc(sizeof(*event) + len);

	if (!event)
		return -FI_ENOMEM;
	event->kind = kind;
	event->err = err;
	event->len = len;
	if (len)
		memcpy(event->bytes, bytes, len);
	tern_list_append(&eq->events, &event->node);
	eq->count++;
	tern_waker_fire(&eq->waker);
	return 0;
}

static struct event *first(struct tern_eq *eq)
{
	return eq->count ? tern_list_first(&eq->events, struct event, node) : NULL;
}

static void drop(struct tern_eq *eq)
{
	free(tern_container_of(tern_list_shift(&eq->events), struct event, node));
	eq->count--;
}

static bool has_events(void *eq)
{
	return first(eq);
}

static ssize_t take(struct tern_eq *eq, uint32_t *kind, void *buf, size_t len, uint64_t flags)
{
	const struct event *event = first(eq);

	if (!event)
		return -FI_EAGAIN;
	if (event->err)
		return -FI_EAVAIL;
	if (len < event->len || (event->len && !buf))
		return TERN_FAIL(FI_ETOOSMALL, FI_LOG_EQ, "the event needs a buffer of %zu bytes\n",
				 event->len);
	len = event->len;
	if (kind)
		*kind = event->kind;
	if (len)
		memcpy(buf, event->bytes, len);
	if (!(flags & FI_PEEK))
		drop(eq);
	return (ssize_t)len;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *kind, void *buf, size_t len, int timeout_ms,
			uint64_t flags)
{
	struct tern_eq *eq = tern_eq_of(&fid->fid);
	ssize_t ret;

	tern_lock_take_fairly(&eq->lock);
	ret = tern_wait_obj_until(&eq->wait, has_events, eq, tern_wait_deadline_ns(timeout_ms));
	if (!ret || ret == -FI_ETIMEDOUT || ret == -FI_EINTR)
		ret = take(eq, kind, buf, len, flags);
	tern_lock_release(&eq->lock);
	return ret;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *kind, void *buf, size_t len, uint64_t flags)
{
	return eq_sread(fid, kind, buf, len, 0, flags);
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *buf, uint64_t flags)
{
	struct tern_eq *eq = tern_eq_of(&fid->fid);
	const struct event *event;
	struct fi_eq_entry entry;
	ssize_t ret = -FI_EAGAIN;

	if (!buf)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EQ, "fi_eq_readerr: the entry is NULL\n");
	tern_lock_take(&eq->lock);
	event = first(eq);
	if (event && event->err) {
		memcpy(&entry, event->bytes, sizeof(entry));
		buf->fid = entry.fid;
		buf->context = entry.context;
		buf->data = entry.data;
		buf->err = buf->prov_errno = event->err;
		ret = offsetof(struct fi_eq_err_entry, err_data_size);
		if (eq->fabric->fid.api_version < TERN_API_ERR_DATA_SIZE || !buf->err_data_size)
			buf->err_data = NULL;
		if (eq->fabric->fid.api_version >= TERN_API_ERR_DATA_SIZE) {
			buf->err_data_size = 0;
			ret = sizeof(*buf);
		}
		if (!(flags & FI_PEEK))
			drop(eq);
	}
	tern_lock_release(&eq->lock);
	return ret;
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t kind, const void *buf, size_t len,
			uint64_t flags)
{
	struct tern_eq *eq = tern_eq_of(&fid->fid);
	int ret;

	if ((len && !buf) || len > INT32_MAX)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EQ,
				 "fi_eq_write: the event is NULL or too long\n");
	tern_lock_take(&eq->lock);
	ret = eq->count < eq->limit ? add(eq, kind, 0, buf, len) : -FI_EAGAIN;
	tern_lock_release(&eq->lock);
	return ret ? ret : (ssize_t)len;
}

static const char *eq_strerror(struct fid_eq *fid, int prov_errno, const void *err_data, char *buf,
			       size_t len)
{
	if (!buf || !len)
		return fi_strerror(prov_errno);
	snprintf(buf, len, "%s", fi_strerror(prov_errno));
	return buf;
}

int tern_eq_add_event(struct tern_eq *eq, uint32_t kind, const struct fi_eq_entry *entry, int err)
{
	int ret;

	tern_lock_take(&eq->lock);
	ret = add(eq, kind, err, entry, sizeof(*entry));
	tern_lock_release(&eq->lock);
	return ret;
}

int tern_eq_trywait(struct tern_eq *eq)
{
	int ret;

	tern_lock_take(&eq->lock);
	ret = tern_wait_obj_try(&eq->wait, has_events, eq);
	tern_lock_release(&eq->lock);
	return ret;
}

static void eq_wake(struct tern_waker *waker)
{
	tern_wait_obj_wake(&tern_container_of(waker, struct tern_eq, waker)->wait);
}

static int eq_control(struct fid *fid, int command, void *arg)
{
	return tern_wait_control(&tern_eq_of(fid)->wait, fid, command, arg);
}

static int eq_close(struct fid *fid)
{
	struct tern_eq *eq = tern_eq_of(fid);

	if (tern_fabric_inherited(eq->fabric))
		return 0;
	if (atomic_load(&eq->users))
		return TERN_FAIL(FI_EBUSY, FI_LOG_EQ, "the event queue is still bound\n");
	tern_lock_take(&eq->lock);
	while (eq->count)
		drop(eq);
	tern_wait_obj_fini(&eq->wait);
	tern_lock_release(&eq->lock);
	atomic_fetch_sub(&eq->fabric->children, 1);
	free(eq);
	return 0;
}

static struct fi_ops fid_ops = TERN_FID_OPS(eq_close, tern_no_bind, eq_control, tern_no_ops_open);

static struct fi_ops_eq eq_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_eq, strerror),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

int tern_eq_bind(struct tern_eq **slot, struct fid *fid)
{
	if (!fid || fid->ops != &fid_ops)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EQ,
				 "only one of tern's event queues can be bound here\n");
	if (*slot)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EQ, "an event queue is already bound\n");
	*slot = tern_eq_of(fid);
	atomic_fetch_add(&(*slot)->users, 1);
	return 0;
}

void tern_eq_unbind(struct tern_eq **slot)
{
	if (*slot)
		atomic_fetch_sub(&(*slot)->users, 1);
	*slot = NULL;
}

int tern_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid,
		 void *context)
{
	struct tern_eq *eq;
	int ret;

	if (!attr || !fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EQ, "fi_eq_open: an argument is NULL\n");
	ret = tern_check_flags("fi_eq_open", attr->flags, FI_WRITE | FI_AFFINITY);
	if (ret)
		return ret;
	eq = calloc(1, sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;
	ret = tern_wait_init(&eq->wait, attr->wait_obj, &eq->lock, &eq->waker);
	if (ret) {
		free(eq);
		return ret;
	}
	eq->fid = (struct fid_eq){ { FI_CLASS_EQ, context, &fid_ops }, &eq_ops };
	eq->fabric = tern_container_of(fabric, struct tern_fabric, fid);
	eq->limit = tern_max(attr->size, WRITE_LIMIT);
	eq->waker.wake = eq_wake;
	tern_lock_init(&eq->lock);
	tern_list_init(&eq->events);
	atomic_fetch_add(&eq->fabric->children, 1);
	*fid = &eq->fid;
	return 0;
}
