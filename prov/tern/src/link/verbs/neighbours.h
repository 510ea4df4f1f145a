/*
 * Finding RoCE hosts without blocking. ibv_create_ah waits up to a second for the kernel to resolve
 * a neighbour, and has no other form. So a thread makes the first call for a host. Once that has
 * succeeded the kernel knows the neighbour, and further calls return at once.
 */
#pragma once
#include <infiniband/verbs.h>
#include <pthread.h>

#include "util/base.h"

/* The hosts that are remembered. One more replaces the one that was looked up longest ago. */
#define TERN_NEIGHBOURS 256

struct tern_neighbour {
	struct ibv_pd *pd;
	struct ibv_ah_attr attr;
	pthread_t thread;
	uint64_t started_ns; /* of the last lookup; 0 if the entry is unused */
	int result;	     /* the thread's, until it is joined */
	int error;	     /* of the last lookup that has ended */
	bool running;
};

struct tern_neighbours {
	pthread_mutex_t lock; /* the links of a domain share them */
	uint64_t patience_ns; /* how long a caller waits for a lookup that it has started */
	struct tern_neighbour hosts[TERN_NEIGHBOURS];
};

void tern_neighbours_init(struct tern_neighbours *neighbours);

/* Waits for the lookups under way. */
void tern_neighbours_fini(struct tern_neighbours *neighbours);

/*
 * 0 if a handle with these attributes can be created without a wait. Otherwise ask again later: it
 * gives EINPROGRESS, or why the host's last lookup failed.
 */
int tern_neighbours_find(struct tern_neighbours *neighbours, struct ibv_pd *pd,
			 const struct ibv_ah_attr *attr);
