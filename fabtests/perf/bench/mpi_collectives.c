/* Times MPI's all-to-all and allreduce, small and large, for the given seconds each. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/fail.h"
#include "common/number.h"

#define LARGE_COUNT 8192 /* doubles: 64 KiB */
#define BATCH_MAX 64	 /* calls between two agreements on whether to go on */

struct job {
	int rank, ranks;
	double *out, *in;
};

static void alltoall(const struct job *job, int count)
{
	MPI_Alltoall(job->out, count, MPI_DOUBLE, job->in, count, MPI_DOUBLE, MPI_COMM_WORLD);
	if (job->in[job->ranks * count - 1] != job->ranks)
		fail("all-to-all gave wrong data");
}

static void allreduce(const struct job *job, int count)
{
	MPI_Allreduce(job->out, job->in, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	if (2 * job->in[count - 1] != job->ranks * (job->ranks + 1))
		fail("allreduce gave a wrong sum");
}

static double mean_us(const struct job *job, void (*collective)(const struct job *, int), int count,
		      uint64_t duration_ns)
{
	uint64_t started_ns, elapsed_ns = 0, calls = 0;

	collective(job, count); /* connects */
	MPI_Barrier(MPI_COMM_WORLD);
	started_ns = now_ns();
	for (int batch = 1; elapsed_ns < duration_ns; batch += batch < BATCH_MAX) {
		for (int i = 0; i < batch; i++, calls++)
			collective(job, count);
		elapsed_ns = now_ns() - started_ns;
		MPI_Bcast(&elapsed_ns, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
	}
	return (double)elapsed_ns / 1000 / (double)calls;
}

int main(int argc, char **argv)
{
	uint64_t duration_ns = number_parse_seconds(argc == 2 ? argv[1] : "", "the argument");
	double us[4];
	struct job job;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &job.ranks);
	job.out = must_alloc((size_t)job.ranks * LARGE_COUNT, sizeof(double));
	job.in = must_alloc((size_t)job.ranks * LARGE_COUNT, sizeof(double));
	for (int i = 0; i < job.ranks * LARGE_COUNT; i++)
		job.out[i] = job.rank + 1;
	for (int i = 0; i < 4; i++)
		us[i] = mean_us(&job, i < 2 ? alltoall : allreduce, i % 2 ? LARGE_COUNT : 1,
				duration_ns);
	if (!job.rank)
		printf("{\"alltoall_8_us\":%g,\"alltoall_64K_us\":%g,\"allreduce_8_us\":%g,"
		       "\"allreduce_64K_us\":%g}\n",
		       us[0], us[1], us[2], us[3]);
	fflush(stdout);
	free(job.in);
	free(job.out);
	return MPI_Finalize();
}
