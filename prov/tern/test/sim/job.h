/*
 * Jobs too large for the ledger: they call the engines directly, and count what ends. Their
 * processes take no other operations, and must crash before the world closes.
 */
#pragma once
#include "sim/process.h"

struct sim_job {
	uint64_t sent_msgs, received_msgs, failed_ops;
};

extern struct sim_job sim_job;

/* Every process sends 8 bytes to every other, as fast as its core allows. */
void sim_job_start_all_to_all(void);

/* from keeps depth messages of len bytes, 1 MiB at most, on their way to to. */
void sim_job_start_stream(struct sim_process *from, struct sim_process *to, size_t len,
			  size_t depth);

/* One message that nobody receives. */
void sim_job_send(struct sim_process *from, struct sim_host *to, size_t len);

/* Crashes every process, and closes the world. */
void sim_job_close(void);
