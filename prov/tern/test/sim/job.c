#include "sim/job.h"

#include "sim/sim.h"

/* Posts in one step of the simulator. Datagrams arrive only between steps. */
#define POSTS_PER_STEP 8

struct sim_job sim_job;

static uint8_t payload[1 << 20];

/* An operation's context. One with a length is posted again whenever it ends. */
struct stream {
	size_t len;
	struct sim_host *to;
};

struct poster {
	struct sim_event step;
	struct sim_process *process;
	uint32_t posted;
};

static void post(struct sim_process *process, struct sim_host *to, size_t len, void *context)
{
	struct iovec iov = { payload, len };
	struct tern_request request = { .iov = &iov,
					.iov_count = 1,
					.addr = to ? to->index : FI_ADDR_UNSPEC,
					.context = context,
					.flags = FI_MSG | FI_COMPLETION };

	SIM_CHECK(!(to ? tern_engine_send : tern_engine_recv)(process->engine, &request),
		  "%u cannot post", process->host->index);
}

static void on_entry(struct sim_process *process, const struct tern_completion *entry)
{
	struct stream *stream = entry->context;

	if (entry->err)
		sim_job.failed_ops++;
	else if (entry->flags & FI_SEND)
		sim_job.sent_msgs++;
	else
		sim_job.received_msgs++;
	if (stream && !entry->err)
		post(process, entry->flags & FI_SEND ? stream->to : NULL, stream->len, stream);
}

static void post_some(struct sim_event *event)
{
	struct poster *poster = tern_container_of(event, struct poster, step);
	struct sim_process *process = poster->process;
	uint32_t count = sim_network.host_count;

	for (int i = 0; i < POSTS_PER_STEP && poster->posted < count - 1; i++) {
		post(process, NULL, 8, NULL);
		post(process, &sim_network.hosts[(process->host->index + ++poster->posted) % count],
		     8, NULL);
	}
	/* Until it has posted everything, it makes no other call. */
	if (poster->posted < count - 1) {
		sim_schedule(event, sim_cpu_runnable_ns(&process->link.cpu, sim_now_ns + 1));
	} else {
		process->paused_until_ns = 0;
		sim_process_poll(process);
	}
}

void sim_job_start_all_to_all(void)
{
	for (struct sim_process *process = sim_processes; process; process = process->next) {
		struct poster *poster = sim_keep(sizeof(*poster));

		*poster = (struct poster){ .step.fire = post_some, .process = process };
		process->on_entry = on_entry;
		process->paused_until_ns = sim_now_ns + 1000 * TERN_SECOND;
		sim_schedule(&poster->step, sim_cpu_runnable_ns(&process->link.cpu, sim_now_ns));
	}
}

void sim_job_start_stream(struct sim_process *from, struct sim_process *to, size_t len,
			  size_t depth)
{
	struct stream *stream = sim_keep(sizeof(*stream));

	*stream = (struct stream){ len, to->host };
	from->on_entry = to->on_entry = on_entry;
	for (size_t i = 0; i < depth; i++) {
		post(to, NULL, len, stream);
		post(from, to->host, len, stream);
	}
	sim_process_poll(from);
	sim_process_poll(to);
}

void sim_job_send(struct sim_process *from, struct sim_host *to, size_t len)
{
	from->on_entry = on_entry;
	post(from, to, len, NULL);
	sim_process_poll(from);
}

void sim_job_close(void)
{
	for (struct sim_process *process = sim_processes; process; process = process->next)
		if (process->life == SIM_RUNNING)
			sim_process_crash(process);
	sim_job = (struct sim_job){ 0 };
	sim_close();
}
