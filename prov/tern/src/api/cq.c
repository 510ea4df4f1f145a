#include "api/cq.h"

#include <stdio.h>

#include "api/explain.h"
#include "api/notice.h"
#include "progress/helping.h"
#include "util/compat.h"

/* Reads that find entries only flush. One in this many makes a round, for acks and timers. */
#define READS_PER_ROUND 64

/* A blocked fi_cq_sread. */
struct reader {
	struct tern_cq *cq;
	uint32_t signals;
};

static inline void write_entry(enum fi_cq_format format, void *buf, size_t i,
			       const struct tern_completion *done)
{
	switch (format) {
	case FI_CQ_FORMAT_TAGGED:
		((struct fi_cq_tagged_entry *)buf)[i] =
			(struct fi_cq_tagged_entry){ done->context, done->flags, done->len,
						     done->buf,	    done->data,	 done->tag };
		break;
	case FI_CQ_FORMAT_DATA:
		((struct fi_cq_data_entry *)buf)[i] =
			(struct fi_cq_data_entry){ done->context, done->flags, done->len, done->buf,
						   done->data };
		break;
	case FI_CQ_FORMAT_MSG:
		((struct fi_cq_msg_entry *)buf)[i] =
			(struct fi_cq_msg_entry){ done->context, done->flags, done->len };
		break;
	default:
		((struct fi_cq_entry *)buf)[i].op_context = done->context;
	}
}

static int no_buffer(struct tern_cq *cq)
{
	tern_lock_defer_cancel(cq->wait.lock);
	return TERN_FAIL(FI_EINVAL, FI_LOG_CQ, "fi_cq_read: the buffer is NULL\n");
}

static inline ssize_t take(struct tern_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	const struct tern_completion *done = cq->queue.head;
	size_t taken = 0;

	if (!done)
		return -FI_EAGAIN;
	if (tern_unlikely(done->err))
		return -FI_EAVAIL;
	if (tern_unlikely(count && !buf))
		return no_buffer(cq);
	for (; taken < count && done && !done->err; done = cq->queue.head, taken++) {
		write_entry(cq->format, buf, taken, done);
		if (sources)
			sources[taken] = done->source;
		tern_completion_queue_pop(&cq->queue);
	}
	return (ssize_t)taken;
}

/* True if it made a round. */
static inline bool make_progress(struct tern_cq *cq, struct tern_lane *lane, size_t count)
{
	if (cq->queue.head && count && ++cq->nonempty_reads % READS_PER_ROUND) {
		tern_poller_flush(&lane->poller);
		return false;
	}
	tern_lane_progress(lane);
	return true;
}

static ssize_t cq_readfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources)
{
	struct tern_cq *cq = tern_cq_of(&fid->fid);
	struct tern_lane *lane;
	bool has_time;
	ssize_t ret;

	tern_lock_yield_to_waiters(&tern_lane_of(&cq->wait.member)->lock);
	lane = tern_lane_lock_fast(&cq->wait.member);
	has_time = make_progress(cq, lane, count);
	ret = take(cq, buf, count, sources);
	tern_lock_release(&lane->lock);
	if (has_time && ret <= 0)
		tern_lane_help_others(lane);
	return ret;
}

static ssize_t cq_read(struct fid_cq *fid, void *buf, size_t count)
{
	return cq_readfrom(fid, buf, count, NULL);
}

static bool reader_done(void *argument)
{
	const struct reader *reader = argument;
	const struct tern_cq *cq = reader->cq;

	return cq->queue.head || cq->signal_pending || cq->signals != reader->signals;
}

/* fi_cq(3) lets a provider ignore the wait condition, so the first entry ends the wait. */
static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
			    const void *condition, int timeout_ms)
{
	struct tern_cq *cq = tern_cq_of(&fid->fid);
	struct tern_lane *lane;
	ssize_t ret = 0;

	lane = tern_lane_lock_fairly(&cq->wait.member);
	if (cq->queue.head)
		make_progress(cq, lane, count);
	else
		ret = tern_wait_obj_until(&cq->wait, reader_done,
					  &(struct reader){ cq, cq->signals },
					  tern_wait_deadline_ns(timeout_ms));
	if (!ret && !cq->queue.head)
		cq->signal_pending = false;
	if (!ret || ret == -FI_ETIMEDOUT || ret == -FI_EINTR)
		ret = take(cq, buf, count, sources);
	tern_lane_unlock(&cq->wait.member);
	return ret;
}

static ssize_t cq_sread(struct fid_cq *fid, void *buf, size_t count, const void *condition,
			int timeout_ms)
{
	return cq_sreadfrom(fid, buf, count, NULL, condition, timeout_ms);
}

static int cq_signal(struct fid_cq *fid)
{
	struct tern_cq *cq = tern_cq_of(&fid->fid);

	tern_lane_lock(&cq->wait.member);
	cq->signals++;
	cq->signal_pending = true;
	tern_waker_fire(&cq->queue.waker);
	tern_lane_unlock(&cq->wait.member);
	return 0;
}

static bool needs_reading(void *argument)
{
	struct tern_cq *cq = argument;
	bool signalled = cq->signal_pending;

	cq->signal_pending = false;
	return cq->queue.head || signalled;
}

int tern_cq_trywait(struct tern_cq *cq)
{
	int ret;

	tern_lane_lock_fairly(&cq->wait.member);
	ret = tern_wait_obj_try(&cq->wait, needs_reading, cq);
	tern_lane_unlock(&cq->wait.member);
	return ret;
}

/*
 * err_data is the sender's address for FI_SOURCE_ERR, and otherwise a string, which stays safe to
 * print when the caller's buffer cuts it short. Returns its size.
 */
static size_t compose_err_data(struct tern_cq *cq, const struct tern_cause *cause)
{
	const struct tern_device *device = &cq->domain->device;

	if (cause->kind == TERN_CAUSE_NONE)
		return 0;
	if (cause->kind == TERN_CAUSE_UNKNOWN_SOURCE) {
		struct tern_name name = tern_domain_name_of(cq->domain, &cause->peer);

		memcpy(cq->err_data, name.bytes, name.len);
		return name.len;
	}
	tern_explain(device, cause, cq->err_data, sizeof(cq->err_data));
	return strlen(cq->err_data) + 1;
}

static void write_err_data(struct tern_cq *cq, struct fi_cq_err_entry *entry,
			   const struct tern_cause *cause)
{
	bool sized = cq->domain->fabric->fid.api_version >= TERN_API_ERR_DATA_SIZE;
	size_t size = compose_err_data(cq, cause);

	/* An entry that the caller reuses may still point at our buffer, which is not its own. */
	if (!sized || !entry->err_data_size || !entry->err_data ||
	    entry->err_data == cq->err_data) {
		entry->err_data = size ? cq->err_data : NULL;
	} else if (size) {
		if (size > entry->err_data_size) {
			size = entry->err_data_size;
			if (cause->kind == TERN_CAUSE_UNKNOWN_SOURCE)
				entry->prov_errno = TERN_CAUSE_NONE; /* no full address to print */
			else
				cq->err_data[size - 1] = '\0';
		}
		memcpy(entry->err_data, cq->err_data, size);
	}
	if (sized)
		entry->err_data_size = size;
}

static void write_error(struct tern_cq *cq, struct fi_cq_err_entry *entry,
			const struct tern_completion *done)
{
	entry->op_context = done->context;
	entry->flags = done->flags;
	entry->len = done->len;
	entry->buf = done->buf;
	entry->data = done->data;
	entry->tag = done->tag;
	entry->olen = done->olen;
	entry->err = done->err;
	entry->prov_errno = (int)done->cause.kind;
	write_err_data(cq, entry, &done->cause);
	if (cq->domain->fabric->fid.api_version >= TERN_API_ERR_SRC_ADDR)
		memcpy((char *)entry + TERN_ERR_SRC_ADDR_OFFSET, &done->source,
		       sizeof(done->source));
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct tern_cq *cq = tern_cq_of(&fid->fid);
	struct tern_cause cause = { 0 };
	ssize_t ret = -FI_EAGAIN;

	if (!entry)
		return TERN_FAIL(FI_EINVAL, FI_LOG_CQ, "fi_cq_readerr: the entry is NULL\n");
	make_progress(cq, tern_lane_lock_fairly(&cq->wait.member), 1);
	if (cq->queue.head && cq->queue.head->err) {
		cause = cq->queue.head->cause;
		write_error(cq, entry, cq->queue.head);
		tern_completion_queue_pop(&cq->queue);
		ret = 1;
	}
	tern_lane_unlock(&cq->wait.member);
	tern_notice_failure(&cq->domain->settings, &cq->domain->device, &cause);
	return ret;
}

static const char *cq_strerror(struct fid_cq *fid, int prov_errno, const void *err_data, char *buf,
			       size_t len)
{
	struct tern_cq *cq = tern_cq_of(&fid->fid);
	const char *text = tern_explain_kind(prov_errno);

	tern_lane_lock(&cq->wait.member);
	if (err_data && prov_errno == TERN_CAUSE_UNKNOWN_SOURCE) {
		struct tern_cause cause = { .kind = TERN_CAUSE_UNKNOWN_SOURCE };

		tern_name_parse(&cq->domain->device, cq->domain->string_names, err_data, SIZE_MAX,
				&cause.peer);
		tern_explain(&cq->domain->device, &cause, cq->err_text, sizeof(cq->err_text));
		text = cq->err_text;
	} else if (err_data && prov_errno > TERN_CAUSE_NONE && prov_errno < TERN_CAUSE_COUNT) {
		text = err_data;
	}
	if (buf && len) {
		size_t kept = strnlen(text, len - 1);

		/* buf may be the buffer that holds err_data. */
		memmove(buf, text, kept);
		buf[kept] = '\0';
		text = buf;
	}
	tern_lane_unlock(&cq->wait.member);
	return text;
}

static void cq_wake(struct tern_waker *waker)
{
	tern_wait_obj_wake(&tern_container_of(waker, struct tern_cq, queue.waker)->wait);
}

static int cq_control(struct fid *fid, int command, void *arg)
{
	return tern_wait_control(&tern_cq_of(fid)->wait, fid, command, arg);
}

static void cq_destroy(struct fid *fid)
{
	struct tern_cq *cq = tern_cq_of(fid);

	while (cq->queue.head)
		tern_completion_queue_pop(&cq->queue);
	tern_wait_obj_fini(&cq->wait);
	free(cq);
}

static int cq_close(struct fid *fid)
{
	struct tern_cq *cq = tern_cq_of(fid);

	return tern_domain_close_child(cq->domain, fid, &cq->users, cq_destroy);
}

static struct fi_ops fid_ops = TERN_FID_OPS(cq_close, tern_no_bind, cq_control, tern_no_ops_open);

static struct fi_ops_cq cq_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_cq, strerror),
	.read = cq_read,
	.readfrom = cq_readfrom,
	.readerr = cq_readerr,
	.sread = cq_sread,
	.sreadfrom = cq_sreadfrom,
	.signal = cq_signal,
	.strerror = cq_strerror,
};

int tern_cq_open(struct fid_domain *domain_fid, struct fi_cq_attr *attr, struct fid_cq **fid,
		 void *context)
{
	struct tern_domain *domain = tern_domain_of(domain_fid);
	struct tern_cq *cq;
	int ret;

	if (!attr || !fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_CQ, "fi_cq_open: an argument is NULL\n");
	if (attr->format > FI_CQ_FORMAT_TAGGED)
		return TERN_FAIL(FI_EINVAL, FI_LOG_CQ, "fi_cq_open: no such format\n");
	ret = tern_check_flags("fi_cq_open", attr->flags, FI_AFFINITY);
	if (ret)
		return ret;
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	ret = tern_wait_init(&cq->wait, attr->wait_obj, NULL, &cq->queue.waker);
	if (ret) {
		free(cq);
		return ret;
	}
	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_CONTEXT;
	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &fid_ops }, &cq_ops };
	cq->domain = domain;
	cq->format = attr->format;
	cq->queue.waker.wake = cq_wake;
	tern_domain_add_child(domain, &cq->wait);
	*fid = &cq->fid;
	return 0;
}
