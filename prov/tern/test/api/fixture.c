#include "fixture.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <rdma/fi_ext.h>
#include <stdio.h>

struct fixture fix;

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char log_text[16384];

static int log_enabled(const struct fi_provider *provider, enum fi_log_level level,
		       enum fi_log_subsys subsystem, uint64_t flags)
{
	return level == FI_LOG_WARN;
}

static int log_ready(const struct fi_provider *provider, enum fi_log_level level,
		     enum fi_log_subsys subsystem, uint64_t flags, uint64_t *showtime)
{
	return level == FI_LOG_WARN;
}

static void log_line(const struct fi_provider *provider, enum fi_log_level level,
		     enum fi_log_subsys subsystem, const char *function, int line, const char *text)
{
	size_t len;

	pthread_mutex_lock(&log_lock);
	len = strlen(log_text);
	snprintf(log_text + len, sizeof(log_text) - len, "%s", text);
	pthread_mutex_unlock(&log_lock);
}

bool logged(const char *text)
{
	bool found;

	pthread_mutex_lock(&log_lock);
	found = strstr(log_text, text);
	log_text[0] = '\0';
	pthread_mutex_unlock(&log_lock);
	return found;
}

void fixture_prepare(void)
{
	static struct fi_ops_log log_ops = { sizeof(log_ops), log_enabled, log_ready, log_line };
	static struct fid_logging logging = { .ops = &log_ops };

	if (fix.hints)
		return;
	setenv("FI_PROVIDER", "tern", 1);
	setenv("FI_PROVIDER_PATH", TERN_PROVIDER_DIR, 1);
	setenv("FI_TERN_IFACE", "127.0.0.0/8", 1);
	cr_assert_ok(fi_import_log(API_VERSION, 0, &logging));
	fix.api_version = API_VERSION;
	fix.hints = fi_allocinfo();
	cr_assert(fix.hints);
}

int fixture_getinfo(const char *node, const char *service, uint64_t flags)
{
	fi_freeinfo(fix.info);
	fix.info = NULL;
	return fi_getinfo(fix.api_version, node, service, flags, fix.hints, &fix.info);
}

void fixture_open(void)
{
	fixture_prepare();
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	cr_assert_ok(fi_fabric(fix.info->fabric_attr, &fix.fabric, NULL));
	cr_assert_ok(fi_domain(fix.fabric, fix.info, &fix.domain, NULL));
	cr_assert_ok(fi_av_open(fix.domain, &(struct fi_av_attr){ 0 }, &fix.av, NULL));
}

void fixture_close(void)
{
	if (fix.av)
		cr_assert_ok(fi_close(&fix.av->fid));
	if (fix.domain)
		cr_assert_ok(fi_close(&fix.domain->fid));
	if (fix.fabric)
		cr_assert_ok(fi_close(&fix.fabric->fid));
	fi_freeinfo(fix.info);
	fi_freeinfo(fix.hints);
	fix = (struct fixture){ 0 };
}

struct fid_cq *open_cq(enum fi_cq_format format)
{
	struct fi_cq_attr attr = { .format = format, .wait_obj = FI_WAIT_FD };
	struct fid_cq *cq;

	cr_assert_ok(fi_cq_open(fix.domain, &attr, &cq, NULL));
	return cq;
}

struct fid_eq *open_eq(void)
{
	struct fi_eq_attr attr = { .flags = FI_WRITE, .wait_obj = FI_WAIT_FD };
	struct fid_eq *eq;

	cr_assert_ok(fi_eq_open(fix.fabric, &attr, &eq, NULL));
	return eq;
}

struct fid_cntr *open_cntr(void)
{
	struct fid_cntr *cntr;

	cr_assert_ok(fi_cntr_open(fix.domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_FD },
				  &cntr, NULL));
	return cntr;
}

struct node node_create(uint64_t cq_flags)
{
	struct node node = { .cq = open_cq(FI_CQ_FORMAT_TAGGED) };

	cr_assert_ok(fi_endpoint(fix.domain, fix.info, &node.ep, NULL));
	cr_assert_ok(fi_ep_bind(node.ep, &fix.av->fid, 0));
	cr_assert_ok(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT | FI_RECV | cq_flags));
	return node;
}

void node_enable(struct node *node)
{
	struct sockaddr_in name;
	size_t len = sizeof(name);

	cr_assert_ok(fi_enable(node->ep));
	cr_assert_ok(fi_getname(&node->ep->fid, &name, &len));
	cr_assert_ret(fi_av_insert(fix.av, &name, 1, &node->addr, 0, NULL), 1);
}

struct node node_open(void)
{
	struct node node = node_create(0);

	node_enable(&node);
	return node;
}

void node_close(struct node *node)
{
	cr_assert_ok(fi_close(&node->ep->fid));
	cr_assert_ok(fi_close(&node->cq->fid));
}

struct fi_cq_tagged_entry next_entry(struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entry;

	cr_assert_ret(fi_cq_sread(cq, &entry, 1, NULL, PATIENCE_MS), 1);
	return entry;
}

void next_error(struct fid_cq *cq, struct fi_cq_err_entry *error)
{
	struct fi_cq_tagged_entry entry;

	cr_assert_ret(fi_cq_sread(cq, &entry, 1, NULL, PATIENCE_MS), -FI_EAVAIL);
	cr_assert_ret(fi_cq_readerr(cq, error, 0), 1);
}

struct fi_tern_ops_stats *stats_ops(const struct node *node)
{
	void *ops;

	cr_assert_ok(fi_open_ops(&node->ep->fid, FI_TERN_STATS_OPS, 0, &ops, NULL));
	return ops;
}

struct fi_tern_ep_stats stats_of(const struct node *node)
{
	struct fi_tern_ep_stats stats;

	cr_assert_ok(stats_ops(node)->ep_stats(node->ep, &stats, sizeof(stats)));
	return stats;
}

struct sockaddr_in ipv4(const char *host, uint16_t port)
{
	struct sockaddr_in name = { .sin_family = AF_INET, .sin_port = htons(port) };

	cr_assert_ret(inet_pton(AF_INET, host, &name.sin_addr), 1);
	return name;
}
