/*
 * threads PROVIDER TURNS SECONDS: the rate of 8-byte messages when each of two threads streams
 * between two endpoints of its own, with a CQ of its own, for each way of arranging those. The
 * arrangements take turns, so that each ratio compares slices of the same moment.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#include "common/clock.h"
#include "common/fabric.h"
#include "common/fail.h"

#define THREADS 2
#define WINDOW 64
#define CONTEXT_BITS 2
#define TURNS_MAX 1000

enum arrangement {
	DOMAINS,   /* a domain for each thread: the yardstick */
	ENDPOINTS, /* all in one domain */
	CONTEXTS,  /* contexts of one scalable endpoint */
	SHARED, /* one domain, with a shared transmit context, and a receive one for each thread */
	ALONE,	/* as DOMAINS, with one thread */
	ARRANGEMENTS
};

static const char *const names[ARRANGEMENTS] = { "domains", "endpoints", "contexts", "shared",
						 "one_thread" };

struct place {
	struct fid_domain *domain;
	struct fid_av *av;
};

struct stream {
	_Alignas(128) struct fid_ep *sender;
	struct fid_ep *receiver;
	struct fid_cq *cq;
	fi_addr_t dest;
	int core;
	uint64_t slice_ns;
	double rate;
	uint64_t received[WINDOW];
};

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct stream streams[ARRANGEMENTS][THREADS];

static void open_fabric(const char *provider)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		fail("no memory for hints");
	hints->caps = FI_TAGGED | FI_NAMED_RX_CTX;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->fabric_attr->prov_name = strdup(provider);
	must_fi(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info), "fi_getinfo");
	fi_freeinfo(hints);
	must_fi(fi_fabric(info->fabric_attr, &fabric, NULL), "fi_fabric");
}

static struct place open_place(void)
{
	struct fi_av_attr attr = { .rx_ctx_bits = CONTEXT_BITS };
	struct place place;

	must_fi(fi_domain(fabric, info, &place.domain, NULL), "fi_domain");
	must_fi(fi_av_open(place.domain, &attr, &place.av, NULL), "fi_av_open");
	return place;
}

static void open_cq(struct place place, struct stream *stream)
{
	must_fi(fi_cq_open(place.domain, &(struct fi_cq_attr){ 0 }, &stream->cq, NULL),
		"fi_cq_open");
}

static fi_addr_t insert(struct place place, struct fid_ep *ep)
{
	_Alignas(uint64_t) char name[FABRIC_NAME_MAX];
	fi_addr_t addr;

	must_fi(fi_getname(&ep->fid, name, &(size_t){ sizeof(name) }), "fi_getname");
	if (fi_av_insert(place.av, name, 1, &addr, 0, NULL) != 1)
		fail("the provider refuses its own address");
	return addr;
}

static void enable(struct fid_ep *ep, struct fid_cq *cq, uint64_t sides)
{
	must_fi(fi_ep_bind(ep, &cq->fid, sides), "binding the queue");
	must_fi(fi_enable(ep), "fi_enable");
}

/* shared is a context to bind, or NULL. */
static struct fid_ep *open_endpoint(struct place place, struct fid_cq *cq, struct fid *shared)
{
	struct fi_ep_attr *attr = info->ep_attr;
	struct fid_ep *ep;

	attr->tx_ctx_cnt = shared && shared->fclass == FI_CLASS_STX_CTX ? FI_SHARED_CONTEXT : 1;
	attr->rx_ctx_cnt = shared && shared->fclass == FI_CLASS_SRX_CTX ? FI_SHARED_CONTEXT : 1;
	must_fi(fi_endpoint(place.domain, info, &ep, NULL), "fi_endpoint");
	must_fi(fi_ep_bind(ep, &place.av->fid, 0), "binding the address vector");
	if (shared)
		must_fi(fi_ep_bind(ep, shared, 0), "binding the shared context");
	enable(ep, cq, FI_TRANSMIT | FI_RECV);
	return ep;
}

static void open_plain(struct place place, struct stream *stream)
{
	open_cq(place, stream);
	stream->sender = open_endpoint(place, stream->cq, NULL);
	stream->receiver = open_endpoint(place, stream->cq, NULL);
	stream->dest = insert(place, stream->receiver);
}

static void open_contexts(struct place place, struct stream *stream)
{
	struct fid_ep *sep;
	fi_addr_t own;

	info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = (size_t)2 * THREADS;
	must_fi(fi_scalable_ep(place.domain, info, &sep, NULL), "fi_scalable_ep");
	must_fi(fi_scalable_ep_bind(sep, &place.av->fid, 0), "binding the address vector");
	must_fi(fi_enable(sep), "fi_enable");
	own = insert(place, sep);
	for (int i = 0; i < THREADS; i++, stream++) {
		open_cq(place, stream);
		must_fi(fi_tx_context(sep, 2 * i, NULL, &stream->sender, NULL), "fi_tx_context");
		must_fi(fi_rx_context(sep, 2 * i + 1, NULL, &stream->receiver, NULL),
			"fi_rx_context");
		enable(stream->sender, stream->cq, FI_TRANSMIT);
		enable(stream->receiver, stream->cq, FI_RECV);
		stream->dest = fi_rx_addr(own, 2 * i + 1, CONTEXT_BITS);
	}
}

static void open_shared(struct place place, struct stream *stream)
{
	struct fid_stx *stx;

	must_fi(fi_stx_context(place.domain, NULL, &stx, NULL), "fi_stx_context");
	for (int i = 0; i < THREADS; i++, stream++) {
		open_cq(place, stream);
		must_fi(fi_srx_context(place.domain, NULL, &stream->receiver, NULL),
			"fi_srx_context");
		stream->sender = open_endpoint(place, stream->cq, &stx->fid);
		stream->dest =
			insert(place, open_endpoint(place, stream->cq, &stream->receiver->fid));
	}
}

static void open_streams(void)
{
	struct place together = open_place();

	for (int i = 0; i < THREADS; i++) {
		open_plain(open_place(), &streams[DOMAINS][i]);
		open_plain(together, &streams[ENDPOINTS][i]);
	}
	open_contexts(open_place(), streams[CONTEXTS]);
	open_shared(open_place(), streams[SHARED]);
	open_plain(open_place(), streams[ALONE]);
}

static void pass_window(struct stream *stream, uint64_t first)
{
	struct fi_cq_entry entries[WINDOW];

	for (int i = 0; i < WINDOW; i++)
		must_fi(fi_trecv(stream->receiver, &stream->received[i], sizeof(uint64_t), NULL,
				 FI_ADDR_UNSPEC, 0, 0, NULL),
			"fi_trecv");
	for (uint64_t number = first; number < first + WINDOW; number++)
		must_fi(fi_tinject(stream->sender, &number, sizeof(number), stream->dest, 0),
			"fi_tinject");
	for (ssize_t left = WINDOW; left;) {
		ssize_t count = fi_cq_read(stream->cq, entries, WINDOW);

		left -= count == -FI_EAGAIN ? 0 : must_fi(count, "fi_cq_read");
	}
	for (int i = 0; i < WINDOW; i++)
		if (stream->received[i] != first + i)
			fail("a message went astray");
}

static void *run_slice(void *argument)
{
	struct stream *stream = argument;
	uint64_t start_ns, messages = 0;
	cpu_set_t core;

	CPU_ZERO(&core);
	CPU_SET(stream->core, &core);
	must_sys(sched_setaffinity(0, sizeof(core), &core), "sched_setaffinity");
	pass_window(stream, 0);
	for (start_ns = now_ns(); now_ns() - start_ns < stream->slice_ns; messages += WINDOW)
		pass_window(stream, messages);
	stream->rate = 1e3 * (double)messages / (double)(now_ns() - start_ns);
	return NULL;
}

/* In millions of messages a second. */
static double measure(enum arrangement arrangement, const int *cores, uint64_t slice_ns)
{
	int count = arrangement == ALONE ? 1 : THREADS;
	pthread_t threads[THREADS];
	double rate = 0;

	for (int i = 0; i < count; i++) {
		streams[arrangement][i].core = cores[i];
		streams[arrangement][i].slice_ns = slice_ns;
		if (pthread_create(&threads[i], NULL, run_slice, &streams[arrangement][i]))
			fail("cannot start a thread");
	}
	for (int i = 0; i < count; i++) {
		pthread_join(threads[i], NULL);
		rate += streams[arrangement][i].rate;
	}
	return rate;
}

static void find_cores(int *cores)
{
	cpu_set_t allowed;
	int found = 0;

	must_sys(sched_getaffinity(0, sizeof(allowed), &allowed), "sched_getaffinity");
	for (int core = 0; core < CPU_SETSIZE && found < THREADS; core++)
		if (CPU_ISSET(core, &allowed))
			cores[found++] = core;
	if (found < THREADS)
		fail("needs %d cores", THREADS);
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

int main(int argc, char **argv)
{
	static double rates[ARRANGEMENTS][TURNS_MAX], ratios[ARRANGEMENTS][TURNS_MAX];
	size_t turns = argc == 4 ? strtoul(argv[2], NULL, 10) : 0;
	double seconds = argc == 4 ? strtod(argv[3], NULL) : 0;
	uint64_t slice_ns;
	int cores[THREADS];

	if (!turns || turns > TURNS_MAX || !(seconds > 0 && seconds < 100))
		fail("usage: threads PROVIDER TURNS SECONDS");
	slice_ns = (uint64_t)(seconds * NS_PER_S);
	fail_after(30 * NS_PER_S + 2 * turns * ARRANGEMENTS * slice_ns);
	find_cores(cores);
	open_fabric(argv[1]);
	open_streams();
	for (size_t turn = 0; turn < turns; turn++) {
		for (size_t i = 0; i < ARRANGEMENTS; i++) {
			enum arrangement next = (turn + i) % ARRANGEMENTS;

			rates[next][turn] = measure(next, cores, slice_ns);
		}
		for (int i = 0; i < ARRANGEMENTS; i++)
			ratios[i][turn] = rates[i][turn] / rates[DOMAINS][turn];
	}
	for (int i = 0; i < ARRANGEMENTS; i++)
		printf("%s %.3f\n%s_ratio %.3f\n", names[i], median(rates[i], turns), names[i],
		       median(ratios[i], turns));
	return 0;
}
