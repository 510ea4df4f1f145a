/* Threads with a communicator each, which an MPI may give a context or an endpoint of its own. */
#include <pthread.h>
#include <stdlib.h>

#include "mpi/cases.h"

#define THREADS 3
#define ROUNDS 20
#define LONGEST ((size_t)600000)

struct worker {
	pthread_t thread;
	MPI_Comm comm;
	int index;
};

static uint64_t seed_of(const struct worker *worker, int sender, int round)
{
	return ((uint64_t)round * THREADS + worker->index) * ranks + sender;
}

static void *pass_around(void *argument)
{
	const struct worker *self = argument;
	void *out = allocate(LONGEST), *in = allocate(LONGEST);

	for (int round = 0; round < ROUNDS; round++) {
		size_t len = LONGEST >> round % 5 * 4;
		int sum;

		pattern_fill(out, len, seed_of(self, rank, round));
		MPI_Sendrecv(out, (int)len, MPI_BYTE, right, round, in, (int)len, MPI_BYTE,
			     round % 2 ? left : MPI_ANY_SOURCE, round, self->comm,
			     MPI_STATUS_IGNORE);
		CHECK_PATTERN(in, len, seed_of(self, left, round));
		MPI_Allreduce(&self->index, &sum, 1, MPI_INT, MPI_SUM, self->comm);
		CHECK_EQ(sum, self->index * ranks);
	}
	free(out);
	free(in);
	return NULL;
}

static void threads_with_a_communicator_each(void)
{
	struct worker workers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		workers[i].index = i;
		MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
	}
	for (int i = 0; i < THREADS; i++)
		OK(pthread_create(&workers[i].thread, NULL, pass_around, &workers[i]));
	for (int i = 0; i < THREADS; i++)
		OK(pthread_join(workers[i].thread, NULL));
	/* They are not freed: Open MPI 5.0 would close their contexts, and then use them again. */
}

const struct test_case thread_cases[] = { CASE(threads_with_a_communicator_each), { 0 } };
