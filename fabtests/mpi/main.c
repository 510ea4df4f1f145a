/* An MPI program that checks its data, for two or more ranks. Rank 0 names each case that passes.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/cases.h"

#define TALK_SECONDS 30

int rank, ranks, left, right;

void *allocate(size_t len)
{
	void *buf = calloc(1, len + 1);

	CHECK(buf);
	return buf;
}

void *allocate_pattern(size_t len, uint64_t seed)
{
	void *buf = allocate(len);

	pattern_fill(buf, len, seed);
	return buf;
}

static void run_cases(const struct test_case *cases)
{
	for (; cases->name; cases++) {
		cases->run();
		MPI_Barrier(MPI_COMM_WORLD);
		if (rank == 0) {
			printf("passed: %s\n", cases->name);
			fflush(stdout);
		}
	}
}

/* Leaves time for a test to break the network in mid-job. */
static void keep_talking(void)
{
	double end = MPI_Wtime() + TALK_SECONDS;
	int more = 1;

	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0) {
		puts("talking");
		fflush(stdout);
	}
	while (more) {
		int in_time = MPI_Wtime() < end;

		MPI_Allreduce(&in_time, &more, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
	}
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	CHECK_THAT(ranks, >=, 2);
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;

	if (argc > 1 && !strcmp(argv[1], "--keep-talking"))
		keep_talking();
	run_cases(point_to_point_cases);
	run_cases(collective_cases);
	run_cases(window_cases);
	MPI_Finalize();
	if (rank == 0)
		puts("all passed");
	return 0;
}
