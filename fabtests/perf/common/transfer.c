#include "common/transfer.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/fail.h"

#define POLL_BATCH 64
#define POLLS_PER_LOOK 1024 /* empty polls between looks at the clock, to keep spinning lean */
#define CHECK_INTERVAL_MS 50

void slots_open(struct slots *set, struct fabric *fabric, size_t count, size_t size, unsigned flags)
{
	size_t stride = flags & SLOTS_OWN_BUFFERS ? size : 0;
	size_t bytes = size + (count - 1) * stride;
	void *memory;

	if (posix_memalign(&memory, (size_t)sysconf(_SC_PAGESIZE), bytes))
		fail("no memory for %zu bytes of buffers", bytes);
	/* Untouched pages all map one zero page, which would flatter the sender's cache. */
	memset(memory, 1, bytes);
	*set = (struct slots){
		.landing = flags & SLOTS_COLLECT ? &set->finished : &set->idle,
		.fabric = fabric,
		.mr = fabric_register(fabric, memory, bytes),
		.all = must_alloc(count, sizeof(*set->all)),
		.memory = memory,
	};
	set->descriptor = set->mr ? fi_mr_desc(set->mr) : NULL;
	while (count--) {
		set->all[count].set = set;
		set->all[count].buffer = set->memory + count * stride;
		slot_release(&set->all[count]);
	}
}

void slots_close(struct slots *set)
{
	while (set->in_flight)
		transfer_wait(set->fabric);
	if (set->mr)
		must_fi(fi_close(&set->mr->fid), "closing a memory region");
	free(set->all);
	free(set->memory);
}

static _Noreturn void fail_with_entry(struct fabric *fabric)
{
	struct fi_cq_err_entry entry = { 0 };
	char text[256] = "";
	const char *detail;

	must_fi(fi_cq_readerr(fabric->cq, &entry, 0), "fi_cq_readerr");
	detail = fi_cq_strerror(fabric->cq, entry.prov_errno, entry.err_data, text, sizeof(text));
	fail("an operation failed: %s (%s)", fi_strerror(abs(entry.err)), detail ? detail : text);
}

size_t transfer_poll(struct fabric *fabric, int sleep_ms)
{
	struct fi_cq_tagged_entry entries[POLL_BATCH];
	ssize_t count = fabric->sleep && sleep_ms
				? fi_cq_sread(fabric->cq, entries, POLL_BATCH, NULL, sleep_ms)
				: fi_cq_read(fabric->cq, entries, POLL_BATCH);

	if (count == -FI_EAGAIN || count == -FI_ETIMEDOUT || count == -FI_EINTR || !count)
		return 0;
	if (count == -FI_EAVAIL)
		fail_with_entry(fabric);
	must_fi(count, "reading completions");
	for (ssize_t i = 0; i < count; i++) {
		struct slot *slot = entries[i].op_context;

		slot->length = entries[i].len;
		slot->tag = entries[i].tag;
		slot->set->in_flight--;
		slot_push(slot->set->landing, slot);
	}
	fabric->empty_polls = 0;
	fabric->idle_since_ns = 0;
	return (size_t)count;
}

static void watch_for_stall(struct fabric *fabric)
{
	uint64_t now = now_ns();

	if (!fabric->idle_since_ns)
		fabric->idle_since_ns = fabric->checked_ns = now;
	if (now - fabric->idle_since_ns > fabric->patience_ns)
		fail("nothing completed for %.1f s", (double)fabric->patience_ns / NS_PER_S);
	if (fabric->control && now - fabric->checked_ns > CHECK_INTERVAL_MS * NS_PER_MS) {
		fabric->checked_ns = now;
		control_check(fabric->control);
	}
}

static void wait_step(struct fabric *fabric, int sleep_ms)
{
	if (transfer_poll(fabric, sleep_ms))
		return;
	if (fabric->sleep) {
		watch_for_stall(fabric);
	} else if (++fabric->empty_polls % POLLS_PER_LOOK == 0) {
		watch_for_stall(fabric);
		sched_yield(); /* the peer may be waiting for this very core */
	}
}

void transfer_wait(struct fabric *fabric)
{
	wait_step(fabric, CHECK_INTERVAL_MS);
}

void transfer_retry(struct fabric *fabric, ssize_t error, const char *what)
{
	if (error != -FI_EAGAIN)
		must_fi(error, what);
	wait_step(fabric, 1); /* room may come without a completion to wake us */
}
