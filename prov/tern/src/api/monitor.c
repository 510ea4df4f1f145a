#include "api/monitor.h"

#include <signal.h>

#include "api/stats_file.h"
#include "api/stats_print.h"
#include "api/stats_socket.h"
#include "progress/descriptors.h"
#include "util/clock.h"

/* How long exit waits for a thread that a full pipe or a hung file system holds up. */
#define EXIT_PATIENCE_SECONDS 1

/* Only a domain whose thread a debugger or a signal handler has interrupted stays locked so long.
 */
#define LOCK_PATIENCE_NS TERN_SECOND

struct monitor {
	/* Guards starting and stopping. The thread never takes it. */
	pthread_mutex_t life_lock;
	size_t domains;
	bool running;
	pthread_t thread;
	int wakeup_fd;
	atomic_bool stopping;

	/* Guards the list, and so keeps its endpoints open. Never held during input or output. */
	pthread_mutex_t lock;
	struct tern_list endpoints;
	_Atomic uint64_t next_write_ns; /* no later than any endpoint's */

	struct tern_stats_socket socket; /* the thread's, while that runs */
};

#define MONITOR_AT_START                                                                           \
	{                                                                                          \
		.life_lock = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER,         \
		.endpoints = { &monitor.endpoints, &monitor.endpoints },                           \
		.next_write_ns = TERN_NEVER, .socket.fd = -1,                                      \
	}

static struct monitor monitor = MONITOR_AT_START;

static struct tern_ep *ep_of(struct tern_list *node)
{
	return tern_container_of(node, struct tern_ep, monitored.node);
}

/* A line of JSON for each endpoint, and an empty one to show that none is missing. */
static char *compose_answer(size_t *len)
{
	char *text = NULL;
	FILE *out = open_memstream(&text, len);
	bool whole = true;

	if (!out)
		return NULL;
	pthread_mutex_lock(&monitor.lock);
	tern_list_for_each(node, &monitor.endpoints) {
		struct tern_stats_record record = { 0 };

		if (!ep_of(node)->domain->settings.monitor)
			continue;
		whole = tern_stats_record_take(&record, ep_of(node), LOCK_PATIENCE_NS);
		if (!whole)
			break;
		tern_stats_print(out, &record, TERN_STATS_JSON);
		tern_stats_record_free(&record);
	}
	pthread_mutex_unlock(&monitor.lock);
	if (whole)
		fputc('\n', out);
	fclose(out);
	return text;
}

/* A record, with what is needed to write it even if its endpoint closes meanwhile. */
struct periodic_write {
	struct periodic_write *next;
	struct tern_stats_record record;
	enum tern_stats_format format;
	char path[];
};

static struct periodic_write *prepare_write(const struct tern_ep *ep)
{
	const struct tern_settings *settings = &ep->domain->settings;
	size_t path_size = strlen(settings->stats_path) + 1;
	struct periodic_write *write = calloc(1, sizeof(*write) + path_size);

	if (!write || !tern_stats_record_take(&write->record, ep, LOCK_PATIENCE_NS)) {
		free(write);
		return NULL;
	}
	write->format = settings->stats_format;
	memcpy(write->path, settings->stats_path, path_size);
	return write;
}

/* On multiples of the interval, so that one wakeup serves all the endpoints. */
static uint64_t next_write_ns(const struct tern_settings *settings)
{
	uint64_t interval_ns = settings->stats_interval_ns;

	if (settings->stats_format == TERN_STATS_NONE || !interval_ns)
		return TERN_NEVER;
	return (tern_clock_ns() / interval_ns + 1) * interval_ns;
}

static void write_due_records(void)
{
	uint64_t now_ns = tern_clock_ns(), next_ns = TERN_NEVER;
	struct periodic_write *writes = NULL, **last = &writes;

	if (now_ns < atomic_load(&monitor.next_write_ns))
		return;
	pthread_mutex_lock(&monitor.lock);
	tern_list_for_each(node, &monitor.endpoints) {
		struct tern_ep *ep = ep_of(node);

		if (ep->monitored.next_write_ns <= now_ns && !atomic_load(&monitor.stopping)) {
			if ((*last = prepare_write(ep)))
				last = &(*last)->next;
			ep->monitored.next_write_ns = next_write_ns(&ep->domain->settings);
		}
		next_ns = tern_min(next_ns, ep->monitored.next_write_ns);
	}
	atomic_store(&monitor.next_write_ns, next_ns);
	pthread_mutex_unlock(&monitor.lock);

	for (struct periodic_write *next; writes; writes = next) {
		next = writes->next;
		tern_stats_file_append(&writes->record, writes->format, writes->path);
		tern_stats_record_free(&writes->record);
		free(writes);
	}
}

static void sleep_until_needed(void)
{
	struct pollfd fds[1 + TERN_STATS_POLLED_FDS] = { { monitor.wakeup_fd, POLLIN, 0 } };
	uint64_t now_ns = tern_clock_ns();
	uint64_t due_ns = tern_min(tern_stats_socket_watch(&monitor.socket, now_ns, fds + 1),
				   atomic_load(&monitor.next_write_ns));
	uint64_t wait_ms = tern_min(tern_excess(due_ns, now_ns) / TERN_MS + 1, INT_MAX);

	poll(fds, TERN_COUNT_OF(fds), due_ns == TERN_NEVER ? -1 : (int)wait_ms);
	if (fds[0].revents)
		tern_wakeup_clear(monitor.wakeup_fd);
}

static void *run(void *unused)
{
	pthread_setname_np(pthread_self(), "tern-monitor");
	while (!atomic_load(&monitor.stopping)) {
		write_due_records();
		tern_stats_socket_serve(&monitor.socket, compose_answer);
		sleep_until_needed();
	}
	return NULL;
}

/* These three need life_lock. */
static void close_descriptors(void)
{
	tern_stats_socket_close(&monitor.socket);
	close(monitor.wakeup_fd);
}

static void start(bool listens)
{
	sigset_t all, old;
	int error;

	monitor.wakeup_fd = tern_wakeup_open();
	if (monitor.wakeup_fd < 0)
		return;
	if (listens)
		tern_stats_socket_open(&monitor.socket);
	atomic_store(&monitor.stopping, false);

	/* The thread inherits the mask, so the application's signals never go to it. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	error = pthread_create(&monitor.thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	monitor.running = !error;
	if (error) {
		TERN_WARN(FI_LOG_EP_CTRL, "no thread for tern-stat and periodic statistics: %s\n",
			  strerror(error));
		close_descriptors();
	}
}

/* deadline, on the wall clock, may be NULL. Past it, the thread is left to end by itself. */
static void stop(const struct timespec *deadline)
{
	if (!monitor.running)
		return;
	atomic_store(&monitor.stopping, true);
	tern_wakeup_signal(monitor.wakeup_fd);
	if (deadline ? pthread_timedjoin_np(monitor.thread, NULL, deadline)
		     : pthread_join(monitor.thread, NULL))
		return;
	monitor.running = false;
	close_descriptors();
}

void tern_monitor_add(struct tern_ep *ep)
{
	struct tern_domain *domain = ep->domain;
	uint64_t write_ns = next_write_ns(&domain->settings);
	bool listens = domain->settings.monitor;
	int cancel_state;

	if (!listens && write_ns == TERN_NEVER)
		return;
	cancel_state = tern_cancel_disable();
	pthread_mutex_lock(&monitor.life_lock);
	monitor.domains += !domain->monitored;
	/* An earlier domain may have wanted only the files. */
	if (!domain->monitored && listens && monitor.socket.fd < 0)
		stop(NULL);
	domain->monitored = true;

	pthread_mutex_lock(&monitor.lock);
	if (!ep->monitored.node.next) {
		ep->monitored.next_write_ns = write_ns;
		tern_list_append(&monitor.endpoints, &ep->monitored.node);
		atomic_store(&monitor.next_write_ns,
			     tern_min(atomic_load(&monitor.next_write_ns), write_ns));
	}
	pthread_mutex_unlock(&monitor.lock);

	if (!monitor.running)
		start(listens);
	else if (write_ns != TERN_NEVER)
		tern_wakeup_signal(monitor.wakeup_fd);
	pthread_mutex_unlock(&monitor.life_lock);
	tern_cancel_restore(cancel_state);
}

void tern_monitor_remove(struct tern_ep *ep)
{
	pthread_mutex_lock(&monitor.lock);
	if (ep->monitored.node.next)
		tern_list_remove(&ep->monitored.node);
	pthread_mutex_unlock(&monitor.lock);
}

void tern_monitor_release(struct tern_domain *domain)
{
	pthread_mutex_lock(&monitor.life_lock);
	if (domain->monitored && !--monitor.domains)
		stop(NULL);
	pthread_mutex_unlock(&monitor.life_lock);
}

/* A forked child has no thread to answer with, and must not keep its parent's name in use. */
static void forget_parent(void)
{
	if (monitor.running) {
		close(monitor.wakeup_fd);
		if (monitor.socket.fd >= 0)
			close(monitor.socket.fd);
	}
	monitor = (struct monitor)MONITOR_AT_START;
}

__attribute__((constructor)) static void register_fork_handler(void)
{
	pthread_atfork(NULL, NULL, forget_parent);
}

/* Programs exit with domains open, and libfabric then tears down the log that the thread uses. */
__attribute__((destructor)) static void stop_at_exit(void)
{
	int cancel_state = tern_cancel_disable();
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += EXIT_PATIENCE_SECONDS;
	if (!pthread_mutex_timedlock(&monitor.life_lock, &deadline)) {
		stop(&deadline);
		pthread_mutex_unlock(&monitor.life_lock);
	}
	tern_cancel_restore(cancel_state);
}
