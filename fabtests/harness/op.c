#include "harness/op.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

/* A wait that lasts longer than this starts to sleep, and leaves the cores to other tests. */
#define SPIN_MS 2
#define SETTLE_MS 50
#define BULK_BYTES (4 * KIB)

bool read_entry(struct node *node, struct op *op)
{
	struct fi_cq_tagged_entry entry;
	char text[sizeof(op->error_text)] = "";
	ssize_t count = fi_cq_readfrom(node->cq, &entry, 1, &op->source);

	if (count == 1) {
		op->entry = (struct fi_cq_err_entry){ .op_context = entry.op_context,
						      .flags = entry.flags,
						      .len = entry.len,
						      .buf = entry.buf,
						      .data = entry.data,
						      .tag = entry.tag };
		op->error_text[0] = '\0';
		return true;
	}
	if (count == -FI_EAVAIL) {
		memset(&op->entry, 0, sizeof(op->entry));
		count = fi_cq_readerr(node->cq, &op->entry, 0);
	}
	if (count == -FI_EAGAIN)
		return false;
	CHECK_EQ(count, 1);
	CHECK_THAT(op->entry.err, >, 0);
	snprintf(op->error_text, sizeof(op->error_text), "%s",
		 fi_cq_strerror(node->cq, op->entry.prov_errno, op->entry.err_data, text,
				sizeof(text)));
	return true;
}

void dispatch(const struct op *entry)
{
	struct op *op = entry->entry.op_context;

	if (!op)
		FAIL("an entry with no context: flags %#llx, error %d %s",
		     (unsigned long long)entry->entry.flags, entry->entry.err, entry->error_text);
	if (op->done)
		FAIL("an operation completed twice");
	op->entry = entry->entry;
	op->source = entry->source;
	memcpy(op->error_text, entry->error_text, strlen(entry->error_text) + 1);
	op->done = true;
}

/* True if any operation completed. */
static bool attend(struct node *node)
{
	bool completed = false;
	struct op entry;

	if (node->options.attention == PROGRESS_ONLY) {
		ssize_t result = fi_cq_read(node->cq, NULL, 0);

		CHECK(result == 0 || result == -FI_EAGAIN || result == -FI_EAVAIL);
	}
	while (node->options.attention == DISPATCH && read_entry(node, &entry)) {
		dispatch(&entry);
		completed = true;
	}
	return completed;
}

/* Pausing in the middle of a transfer would throttle it, badly so on a busy machine. */
static bool bulk_is_flowing(void)
{
	static _Thread_local uint64_t last_bytes;
	uint64_t bytes = 0, before = last_bytes;

	for (struct node *node = open_nodes; node; node = node->next)
		if (node->options.attention != NO_CALLS)
			bytes += node_stats(node).rx_bytes;
	last_bytes = bytes;
	return bytes - before > BULK_BYTES;
}

static void attend_all(int64_t waited_ms)
{
	bool completed = false;

	for (struct node *node = open_nodes; node; node = node->next)
		if (!node->options.share_cq)
			completed |= attend(node);
	if (completed || bulk_is_flowing())
		return;
	if (waited_ms < SPIN_MS)
		sched_yield();
	else
		sleep_ms(1);
}

void keep_waiting(const char *where, const char *what, int64_t began_ms)
{
	int64_t waited_ms = now_ms() - began_ms;

	if (waited_ms > patience_ms())
		fail_at(where, "waited in vain for %s", what);
	attend_all(waited_ms);
}

void await_result(const char *where, struct op *op, int err)
{
	for (int64_t began_ms = now_ms(); !op->done;)
		keep_waiting(where, "a completion", began_ms);
	if (op->entry.err != err)
		fail_at(where, "expected \"%s\", got \"%s\" %s", fi_strerror(err),
			fi_strerror(op->entry.err), op->error_text);
}

void run_for(int64_t ms)
{
	for (int64_t began_ms = now_ms(), waited_ms = 0; waited_ms < ms;
	     waited_ms = now_ms() - began_ms)
		attend_all(waited_ms);
}

void settle(void)
{
	run_for(SETTLE_MS);
}
