#include "sim/deferred.h"

#include <string.h>

#include "ops/trigger.h"
#include "sim/history.h"
#include "sim/ledger.h"
#include "sim/memory.h"
#include "sim/region.h"

struct chain {
	struct chain *next;
	struct sim_process *process;
	struct sim_host *peer;
	struct sim_region region;
	const struct tern_counter *awaited;
	uint64_t threshold, posted_ns;
	struct tern_counter written, read; /* their addresses also name the work */
	bool has_read, abandoned;
	uint64_t final_count; /* of both counters, if abandoned */
	uint8_t *out, *in;
	size_t len;
};

static struct chain *chains;

void sim_deferred_open(void)
{
	chains = NULL;
}

static uint64_t total(const struct tern_counter *counter)
{
	return counter->value + counter->errors;
}

static bool add(struct chain *chain, uint64_t flags, struct tern_counter *awaited,
		uint64_t threshold, struct tern_counter *done)
{
	struct iovec iov = { flags & FI_WRITE ? chain->out : chain->in, chain->len };
	struct fi_rma_iov range = { chain->region.base.base, chain->len, chain->region.base.key };
	struct tern_request request = {
		.iov = &iov,
		.iov_count = 1,
		.addr = sim_directory_draw(&chain->process->directory, chain->peer),
		.context = chain,
		.flags = flags,
	};
	int result = tern_trigger_add(
		chain->process->engine, &(struct tern_condition){ awaited, threshold, done, done },
		&(struct tern_operation){ TERN_OP_RMA, &request, &range, 1, NULL });

	SIM_CHECK(!result || (result == -FI_EAGAIN && sim_memory.failure_share > 0),
		  "deferring gives %d", result);
	sim_ledger_draw_id();
	return !result;
}

void sim_defer(struct sim_process *process, struct sim_host *peer, size_t len)
{
	struct chain *chain = sim_keep(sizeof(*chain));
	struct tern_counter *awaited = &process->counters[sim_below(TERN_COUNT_ROLES)];

	*chain = (struct chain){ chains, process, peer, .awaited = awaited, .len = len + 1 };
	chain->threshold = total(awaited) + sim_below(4);
	chain->posted_ns = sim_now_ns;
	chain->out = memset(sim_keep(chain->len), (int)sim_between(1, 255), chain->len);
	chain->in = sim_keep(chain->len);
	sim_region_open(&chain->region, peer, chain->len, FI_REMOTE_READ | FI_REMOTE_WRITE);
	SIM_TRACE("%u defers a write to %u", process->host->index, peer->index);
	if (!add(chain, FI_WRITE, awaited, chain->threshold, &chain->written))
		return;
	chains = chain;
	chain->has_read = add(chain, FI_READ, &chain->written, 1, &chain->read);
	sim_process_poll(process);
}

bool sim_deferred_take(const struct sim_process *process, const struct tern_completion *entry)
{
	const struct chain *chain = chains;
	uint32_t kind;

	while (chain && chain != entry->context)
		chain = chain->next;
	if (!chain)
		return false;
	SIM_CHECK(entry->err, "deferred work gives an entry unasked");
	kind = entry->cause.kind;
	/* Its index may have been removed since, or given to another host. */
	SIM_CHECK(process->directory.change_count || !chain->region.process ||
			  sim_history_justifies(process, chain->peer, chain->posted_ns, kind),
		  "no fault explains that deferred work fails with error %d, cause %u", entry->err,
		  kind);
	return true;
}

void sim_deferred_abandon(const struct sim_process *process)
{
	for (struct chain *chain = chains; chain; chain = chain->next) {
		if (chain->process != process || chain->abandoned)
			continue;
		chain->abandoned = true;
		chain->final_count = total(&chain->written) + total(&chain->read);
	}
}

static bool ended(const void *argument)
{
	const struct chain *chain = argument;

	return chain->process->life != SIM_RUNNING ||
	       total(chain->has_read ? &chain->read : &chain->written);
}

static void finish(struct chain *chain)
{
	struct tern_domain_state *domain = &chain->process->domain;

	if (chain->abandoned) {
		SIM_CHECK(total(&chain->written) + total(&chain->read) == chain->final_count &&
				  !chain->written.users && !chain->read.users,
			  "deferred work outlives its context");
		return;
	}
	if (total(chain->awaited) < chain->threshold) {
		SIM_CHECK(!total(&chain->written), "deferred work starts early");
		SIM_CHECK(
			chain->process->life != SIM_RUNNING ||
				(tern_trigger_cancel_work(domain, &chain->written) &&
				 tern_trigger_cancel_work(domain, &chain->read) == chain->has_read),
			"work that waits cannot be cancelled");
		return;
	}
	SIM_CHECK(sim_run_until(ended, chain, 400 * TERN_SECOND), "deferred work of %u hangs",
		  chain->process->host->index);
	SIM_CHECK(total(&chain->written) <= 1 && total(&chain->read) <= total(&chain->written),
		  "deferred work ends twice, or out of turn");
	SIM_CHECK(!chain->written.value || !chain->read.value ||
			  !memcmp(chain->in, chain->out, chain->len),
		  "a deferred read overtakes its write");
}

void sim_deferred_drain(void)
{
	for (struct chain *chain = chains; chain; chain = chain->next)
		finish(chain);
	chains = NULL;
}
