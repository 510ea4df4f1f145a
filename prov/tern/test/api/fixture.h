/* The provider as a program sees it: loaded by libfabric, on the loopback interface. */
#pragma once
#include <criterion/criterion.h>
#include <netinet/in.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_ext_tern.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>

#define API_VERSION FI_VERSION(1, 17)

/* Far longer than anything takes: it only turns a hang into a failure. */
#define PATIENCE_MS 20000

#define cr_assert_ret(call, expected)                                                              \
	do {                                                                                       \
		long got = (long)(call);                                                           \
		cr_assert_eq(got, (long)(expected), "%s gave %ld, not %s", #call, got, #expected); \
	} while (0)
#define cr_assert_ok(call) cr_assert_ret(call, 0)

struct fixture {
	uint32_t api_version;
	struct fi_info *hints, *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
};

/* An enabled endpoint, in the fixture's address vector, with one queue for both sides. */
struct node {
	struct fid_ep *ep;
	struct fid_cq *cq;
	fi_addr_t addr;
};

extern struct fixture fix;

/* Suites start with either; a test may change fix.hints between the two. */
void fixture_prepare(void);
void fixture_open(void);
void fixture_close(void);

int fixture_getinfo(const char *node, const char *service, uint64_t flags);

struct fid_cq *open_cq(enum fi_cq_format format);
struct fid_eq *open_eq(void);
struct fid_cntr *open_cntr(void);

/* Between these two, a test may bind more. cq_flags are added to both directions. */
struct node node_create(uint64_t cq_flags);
void node_enable(struct node *node);
struct node node_open(void);
void node_close(struct node *node);

struct fi_cq_tagged_entry next_entry(struct fid_cq *cq);
void next_error(struct fid_cq *cq, struct fi_cq_err_entry *error);

struct fi_tern_ops_stats *stats_ops(const struct node *node);
struct fi_tern_ep_stats stats_of(const struct node *node);

struct sockaddr_in ipv4(const char *host, uint16_t port);

/* Whether libfabric has logged text since the last call. */
bool logged(const char *text);
