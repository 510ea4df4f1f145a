#include "link/verbs/neighbours.h"

#include <signal.h>
#include <string.h>

#include "util/clock.h"

/* Ample for a live host to answer ARP. If it takes longer, the first datagram is sent again. */
#define PATIENCE_NS (2 * TERN_MS)

/* Shorter than the 3 s of unanswered probes after which the kernel gives up a neighbour. */
#define TRUSTED_NS (2 * TERN_SECOND)

/* Hosts that have failed get only half of the threads, so that they cannot keep new ones out. */
#define THREADS_MAX 32

void tern_neighbours_init(struct tern_neighbours *neighbours)
{
	pthread_mutex_init(&neighbours->lock, NULL);
	neighbours->patience_ns = PATIENCE_NS;
}

void tern_neighbours_fini(struct tern_neighbours *neighbours)
{
	for (size_t i = 0; i < TERN_NEIGHBOURS; i++)
		if (neighbours->hosts[i].running)
			pthread_join(neighbours->hosts[i].thread, NULL);
	pthread_mutex_destroy(&neighbours->lock);
}

static void *look_up(void *argument)
{
	struct tern_neighbour *host = argument;
	struct ibv_ah *handle = ibv_create_ah(host->pd, &host->attr);

	host->result = handle ? 0 : errno ? errno : EHOSTUNREACH;
	if (handle)
		ibv_destroy_ah(handle);
	return NULL;
}

static void finish(struct tern_neighbour *host)
{
	host->running = false;
	host->error = host->result;
}

static void start(struct tern_neighbour *host)
{
	sigset_t all, old;
	int error;

	/* The thread inherits the mask, so the application's signals never go to it. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	error = pthread_create(&host->thread, NULL, look_up, host);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	host->started_ns = tern_clock_ns();
	host->running = !error;
	if (error)
		host->error = error;
}

static void await(struct tern_neighbour *host, uint64_t patience_ns)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	patience_ns += until.tv_nsec;
	until.tv_sec += (time_t)(patience_ns / TERN_SECOND);
	until.tv_nsec = (long)(patience_ns % TERN_SECOND);
	if (!pthread_timedjoin_np(host->thread, NULL, &until))
		finish(host);
}

/* Collects the lookups that have ended, and gives the number of the others. */
static unsigned int count_running(struct tern_neighbours *neighbours)
{
	unsigned int count = 0;

	for (size_t i = 0; i < TERN_NEIGHBOURS; i++) {
		struct tern_neighbour *host = &neighbours->hosts[i];

		if (host->running && !pthread_tryjoin_np(host->thread, NULL))
			finish(host);
		count += host->running;
	}
	return count;
}

/* The host's entry, or else an emptied one. */
static struct tern_neighbour *entry_for(struct tern_neighbours *neighbours, struct ibv_pd *pd,
					const struct ibv_ah_attr *attr)
{
	struct tern_neighbour *oldest = neighbours->hosts;

	for (size_t i = 0; i < TERN_NEIGHBOURS; i++) {
		struct tern_neighbour *host = &neighbours->hosts[i];

		if (host->started_ns &&
		    !memcmp(host->attr.grh.dgid.raw, attr->grh.dgid.raw, sizeof(attr->grh.dgid)))
			return host;
		if (!host->running && (oldest->running || host->started_ns < oldest->started_ns))
			oldest = host;
	}
	*oldest = (struct tern_neighbour){ .pd = pd, .attr = *attr };
	return oldest;
}

static int find(struct tern_neighbours *neighbours, struct ibv_pd *pd,
		const struct ibv_ah_attr *attr)
{
	unsigned int running = count_running(neighbours);
	struct tern_neighbour *host = entry_for(neighbours, pd, attr);
	int earlier_error = host->error;

	if (host->running)
		return earlier_error ? earlier_error : EINPROGRESS;
	if (earlier_error) {
		if (running < THREADS_MAX / 2) {
			host->attr = *attr;
			start(host);
		}
		return earlier_error;
	}
	if (host->started_ns && tern_clock_ns() - host->started_ns < TRUSTED_NS)
		return 0;
	if (running == THREADS_MAX)
		return EINPROGRESS;
	host->attr = *attr;
	start(host);
	if (host->running)
		await(host, neighbours->patience_ns);
	return host->running ? EINPROGRESS : host->error;
}

int tern_neighbours_find(struct tern_neighbours *neighbours, struct ibv_pd *pd,
			 const struct ibv_ah_attr *attr)
{
	int error;

	pthread_mutex_lock(&neighbours->lock);
	error = find(neighbours, pd, attr);
	pthread_mutex_unlock(&neighbours->lock);
	return error;
}
