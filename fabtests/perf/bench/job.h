/* What the benchmarks of many processes share. */
#pragma once
#include "common/clock.h"
#include "common/transfer.h"

#define JOB_PATIENCE_NS (20 * NS_PER_S)

/* Zeroed memory that later children share with this process. */
void *job_shared_memory(size_t count, size_t size);

/* Moves this process to the network namespace that the file names. */
void job_enter_netns(const char *file);

/* Raises the limit on open files as far as is allowed. */
void job_allow_all_descriptors(void);

/* Loads libfabric's providers, so that each child need not. */
void job_preload(const struct fabric_config *config);

/* Datagrams sent and resent. Only tern counts them: with other providers both stay 0. */
struct job_packets {
	double sent, resent;
};

/* A child's side: if its parent has asked, answers with the counts of its endpoint. */
void job_answer_count(struct fabric *fabric, struct control *control);

/* The parent's side: asks each child, and sums the answers. */
struct job_packets job_count_packets(struct control *children, size_t count);

/* Ends a line of JSON, with the share of packets that were resent if that is known. */
void job_end_report(struct job_packets packets);
