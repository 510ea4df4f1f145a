/* Opening any provider's reliable datagram endpoints, and introducing them to their peers. */
#pragma once
#include <stdbool.h>
#include <sys/socket.h>

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "common/control.h"

#define FABRIC_NAME_MAX 256 /* of an endpoint's address; in hexadecimal it fits a control line */

struct fabric_config {
	const char *provider;
	const char *domain; /* NULL for any */
	const struct sockaddr
		*prefer; /* the local address to use if the provider has it, or NULL */
	bool rma;
	bool sleep; /* wait for completions in the kernel */
};

/* A domain whose endpoints share one address vector and one completion queue. */
struct fabric {
	struct fid_cq *cq;
	struct fid_ep *ep; /* the one that operations are posted to */
	size_t inject_size;
	bool sleep;

	uint64_t empty_polls;
	uint64_t idle_since_ns, checked_ns;
	uint64_t patience_ns;	 /* a wait fails after this long without a completion */
	struct control *control; /* watched during long waits, if set */

	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	uint64_t last_key;
};

/* Returns the result of a libfabric call unless it is negative. */
long must_fi(long result, const char *what);

/* Opens everything, with one endpoint. */
void fabric_open(struct fabric *fabric, const struct fabric_config *config, uint64_t patience_ns);
void fabric_close(struct fabric *fabric);

/* Opens a further endpoint, which the caller closes. */
struct fid_ep *fabric_add_endpoint(struct fabric *fabric);

/* Registers memory for local and remote use, or returns NULL if nothing needs that. */
struct fid_mr *fabric_register(struct fabric *fabric, void *memory, size_t size);

void fabric_send_name(struct fid_ep *ep, struct control *control);
fi_addr_t fabric_receive_name(struct fabric *fabric, struct control *control);

/* Swaps names with the other side. From then on, waiting for either also serves the other. */
fi_addr_t fabric_meet(struct fabric *fabric, struct control *control);
