/* Finding tern on this host, and trying it out. */
#include <err.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fi_endpoint.h>
#include <rdma/fi_ext.h>
#include <rdma/fi_ext_tern.h>

#include "run.h"

#define LIBRARY "libtern-fi.so"
#define API_VERSION FI_VERSION(1, 17)

/* Also makes the folder absolute, since other hosts may start elsewhere. */
static bool holds_tern(const char *folder, char absolute[PATH_MAX])
{
	char file[PATH_MAX + sizeof("/" LIBRARY)], directory[PATH_MAX];
	bool relative = *folder != '/';

	if (!*folder || (relative && !getcwd(directory, sizeof(directory))) ||
	    snprintf(absolute, PATH_MAX, "%s%s%s", relative ? directory : "", relative ? "/" : "",
		     folder) >= PATH_MAX)
		return false;
	snprintf(file, sizeof(file), "%s/" LIBRARY, absolute);
	return !access(file, R_OK);
}

/* Intel MPI reads only the first folder. An MPI's own libfabric knows nothing of the system's. */
char *provider_search_path(void)
{
	const char *given = getenv("FI_PROVIDER_PATH");
	char *folders = strdup(given ? given + (*given == '@') : ""), *rest = folders, *folder;
	char found[PATH_MAX], *others = NULL, *path;
	bool is_found = false;
	size_t size;
	FILE *out = open_memstream(&others, &size);

	if (!folders || !out)
		errx(EXIT_REFUSED, "out of memory");
	while ((folder = strsep(&rest, ":"))) {
		if (!is_found && holds_tern(folder, found))
			is_found = true;
		else if (*folder)
			fprintf(out, ":%s", folder);
	}
	if (!is_found && !holds_tern(TERN_PROVIDER_DIR, found))
		errx(EXIT_REFUSED, LIBRARY " is neither in " TERN_PROVIDER_DIR
					   " nor in FI_PROVIDER_PATH. Install "
					   "tern, or name its folder in FI_PROVIDER_PATH.");
	if (fclose(out) || asprintf(&path, "%s%s", found, others) < 0)
		errx(EXIT_REFUSED, "out of memory");
	free(others);
	free(folders);
	return path;
}

/* tern's last warning, or libfabric's about loading it. */
static char reason[1024];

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
	if (!strcmp(provider->name, "tern") || strstr(text, LIBRARY))
		snprintf(reason, sizeof(reason), "%.*s", (int)strcspn(text, "\n"), text);
}

static void must(int result, const char *call)
{
	if (!result) {
		reason[0] = '\0';
		return;
	}
	warnx("%s fails on this host: %s", call, reason[0] ? reason : fi_strerror(-result));
	_exit(EXIT_REFUSED);
}

static struct fid_ep *open_endpoint(struct fi_info *info)
{
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;

	must(fi_fabric(info->fabric_attr, &fabric, NULL), "fi_fabric");
	must(fi_domain(fabric, info, &domain, NULL), "fi_domain");
	must(fi_av_open(domain, &(struct fi_av_attr){ 0 }, &av, NULL), "fi_av_open");
	must(fi_cq_open(domain, &(struct fi_cq_attr){ 0 }, &cq, NULL), "fi_cq_open");
	must(fi_endpoint(domain, info, &ep, NULL), "fi_endpoint");
	must(fi_ep_bind(ep, &av->fid, 0), "fi_ep_bind");
	must(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
	must(fi_enable(ep), "fi_enable");
	return ep;
}

static _Noreturn void try_tern(void)
{
	static struct fi_ops_log log_ops = { sizeof(log_ops), log_enabled, log_ready, log_line };
	static struct fid_logging logging = { .ops = &log_ops };
	struct fi_info hints = { .fabric_attr = &(struct fi_fabric_attr){ .prov_name = "tern" } };
	struct fi_tern_ops_stats *ops;
	struct fi_tern_ep_stats stats;
	struct fi_info *info;
	struct fid_ep *ep;

	must(fi_import_log(API_VERSION, 0, &logging), "fi_import_log");
	must(fi_getinfo(API_VERSION, NULL, NULL, 0, &hints, &info), "fi_getinfo");
	unsetenv("FI_TERN_STATS"); /* this endpoint is no part of the job */
	ep = open_endpoint(info);
	must(fi_open_ops(&ep->fid, FI_TERN_STATS_OPS, 0, (void **)&ops, NULL), "fi_open_ops");
	must(ops->ep_stats(ep, &stats, sizeof(stats)), "ep_stats");
	if (stats.interface_advice[0])
		warnx("%s", stats.interface_advice);
	_exit(EXIT_SUCCESS);
}

/* In a child, because loading providers can change a process's environment and affinity. */
void provider_check(void)
{
	/* If the caller ignores SIGCHLD, there would be no status to wait for. */
	void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
	pid_t child = fork();
	int status;

	if (child == 0)
		try_tern();
	if (child < 0 || waitpid(child, &status, 0) < 0)
		err(EXIT_REFUSED, "cannot try tern");
	signal(SIGCHLD, on_child);
	if (status)
		errx(EXIT_REFUSED, "tern does not work here, so nothing was started. If this host "
				   "only launches the job, use --no-check.");
}
