#include "api/cntr.h"

#include "api/notice.h"
#include "progress/helping.h"

/* A blocked fi_cntr_wait. */
struct waiter {
	const struct tern_counter *counter;
	uint64_t threshold, errors;
};

static struct tern_cntr *lock_cntr(struct fid_cntr *fid)
{
	struct tern_cntr *cntr = tern_cntr_of(&fid->fid);

	tern_lane_lock_fairly(&cntr->wait.member);
	return cntr;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	struct tern_cntr *cntr = lock_cntr(fid);
	struct tern_lane *lane = tern_lane_of(&cntr->wait.member);
	uint64_t value;

	tern_lane_progress(lane);
	value = cntr->seen_value = cntr->counter.value;
	cntr->counter.was_set = false;
	tern_lock_release(&lane->lock);
	tern_lane_help_others(lane);
	return value;
}

/* Call when the application learns of the counter's errors. Needs the lock. */
static void acknowledge_errors(struct tern_cntr *cntr)
{
	struct tern_domain *domain = cntr->domain;
	struct tern_lane *lane = tern_lane_of(&cntr->wait.member);

	if (cntr->known_errors == cntr->counter.errors)
		return;
	cntr->known_errors = cntr->counter.errors;
	tern_notice_failure(&domain->settings, &domain->device, &lane->last_death);
	lane->last_death.kind = TERN_CAUSE_NONE;
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	struct tern_cntr *cntr = lock_cntr(fid);
	uint64_t errors;

	tern_lane_progress(tern_lane_of(&cntr->wait.member));
	acknowledge_errors(cntr);
	errors = cntr->seen_errors = cntr->counter.errors;
	tern_lane_unlock(&cntr->wait.member);
	return errors;
}

static int wake_and_unlock(struct tern_cntr *cntr)
{
	tern_counter_changed(&cntr->counter);
	tern_poller_run_tasks(cntr->wait.poller);
	tern_lane_unlock(&cntr->wait.member);
	return 0;
}

/*
 * The value to record as seen after a set. The counter only grows from value, so it always differs
 * from this, and the next fi_trywait notices the change.
 */
static uint64_t seen_after_set(uint64_t value)
{
	return value - 1;
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
	struct tern_cntr *cntr = lock_cntr(fid);

	cntr->counter.value += value;
	return wake_and_unlock(cntr);
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
	struct tern_cntr *cntr = lock_cntr(fid);

	tern_counter_set(&cntr->counter, value);
	return wake_and_unlock(cntr);
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t errors)
{
	struct tern_cntr *cntr = lock_cntr(fid);

	cntr->counter.errors += errors;
	cntr->known_errors += errors;
	return wake_and_unlock(cntr);
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t errors)
{
	struct tern_cntr *cntr = lock_cntr(fid);

	cntr->counter.errors = cntr->known_errors = errors;
	cntr->seen_errors = seen_after_set(errors);
	return wake_and_unlock(cntr);
}

static bool waiter_done(void *argument)
{
	const struct waiter *waiter = argument;

	return waiter->counter->value >= waiter->threshold ||
	       waiter->counter->errors != waiter->errors;
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
	uint64_t deadline_ns = tern_wait_deadline_ns(timeout_ms);
	struct tern_cntr *cntr = lock_cntr(fid);
	struct waiter waiter = { &cntr->counter, threshold, cntr->known_errors };
	int ret;

	do
		ret = tern_wait_obj_until(&cntr->wait, waiter_done, &waiter, deadline_ns);
	while (ret == -FI_EINTR);
	if (!ret && cntr->counter.value < threshold) {
		acknowledge_errors(cntr);
		ret = -FI_EAVAIL;
	}
	tern_lane_unlock(&cntr->wait.member);
	return ret;
}

static bool changed_since_seen(void *argument)
{
	struct tern_cntr *cntr = argument;
	bool changed = cntr->counter.was_set || cntr->counter.value != cntr->seen_value ||
		       cntr->counter.errors != cntr->seen_errors;

	cntr->counter.was_set = false;
	cntr->seen_value = cntr->counter.value;
	cntr->seen_errors = cntr->counter.errors;
	return changed;
}

int tern_cntr_trywait(struct tern_cntr *cntr)
{
	int ret;

	tern_lane_lock_fairly(&cntr->wait.member);
	ret = tern_wait_obj_try(&cntr->wait, changed_since_seen, cntr);
	tern_lane_unlock(&cntr->wait.member);
	return ret;
}

static void cntr_wake(struct tern_waker *waker)
{
	tern_wait_obj_wake(&tern_container_of(waker, struct tern_cntr, counter.waker)->wait);
}

static int cntr_control(struct fid *fid, int command, void *arg)
{
	return tern_wait_control(&tern_cntr_of(fid)->wait, fid, command, arg);
}

static void cntr_destroy(struct fid *fid)
{
	struct tern_cntr *cntr = tern_cntr_of(fid);

	tern_wait_obj_fini(&cntr->wait);
	free(cntr);
}

static int cntr_close(struct fid *fid)
{
	struct tern_cntr *cntr = tern_cntr_of(fid);

	return tern_domain_close_child(cntr->domain, fid, &cntr->counter.users, cntr_destroy);
}

static struct fi_ops fid_ops =
	TERN_FID_OPS(cntr_close, tern_no_bind, cntr_control, tern_no_ops_open);

static struct fi_ops_cntr cntr_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_cntr, seterr),
	.read = cntr_read,
	.readerr = cntr_readerr,
	.add = cntr_add,
	.set = cntr_set,
	.wait = cntr_wait,
	.adderr = cntr_adderr,
	.seterr = cntr_seterr,
};

int tern_cntr_open(struct fid_domain *domain_fid, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		   void *context)
{
	struct tern_domain *domain = tern_domain_of(domain_fid);
	struct tern_cntr *cntr;
	int ret;

	if (!attr || !fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_CNTR, "fi_cntr_open: an argument is NULL\n");
	if (attr->events != FI_CNTR_EVENTS_COMP)
		return tern_unsupported("counting anything but completions");
	ret = tern_check_flags("fi_cntr_open", attr->flags, 0);
	if (ret)
		return ret;
	cntr = calloc(1, sizeof(*cntr));
	if (!cntr)
		return -FI_ENOMEM;
	ret = tern_wait_init(&cntr->wait, attr->wait_obj, NULL, &cntr->counter.waker);
	if (ret) {
		free(cntr);
		return ret;
	}
	cntr->fid = (struct fid_cntr){ { FI_CLASS_CNTR, context, &fid_ops }, &cntr_ops };
	cntr->domain = domain;
	cntr->counter.waker.wake = cntr_wake;
	tern_domain_add_child(domain, &cntr->wait);
	*fid = &cntr->fid;
	return 0;
}
