/* What the tests of scalable endpoints and of shared contexts have in common. */
#pragma once
#include <pthread.h>

#include "harness/test.h"

#define CONTEXTS 3
#define BITS 2
#define SOURCES (FI_SOURCE | FI_DIRECTED_RECV)

/*
 * A scalable endpoint in the domain of a node. Each context is dressed as a node with a CQ of its
 * own, so that waiting attends to it.
 */
struct scalable {
	struct node *home;
	struct fid_ep *sep;
	struct node tx[CONTEXTS], rx[CONTEXTS];
	struct name name;
};

struct lane {
	pthread_t thread;
	struct node *tx, *rx;
	char *out, *in;
};

struct node *open_home(uint64_t caps);

/* Gives node->ep a CQ for these sides, and enables it. Undressing closes both. */
void dress(struct node *node, const struct node *home, uint64_t sides);
void undress(struct node *node);

void open_tx(struct scalable *scalable, int index);
void open_rx(struct scalable *scalable, int index);
struct name name_of(struct fid_ep *ep);

/* Bound to the AV, not enabled, and with no context open. */
struct scalable *open_bare(struct node *home, size_t tx_count, size_t rx_count);

/* Runs a thread on each of CONTEXTS lanes, which sends on tx and receives on rx. */
void run_lanes(struct lane *lanes);
