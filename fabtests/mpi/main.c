/* An MPI program that checks its data, for two or more ranks. Rank 0 names each case that passes.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/cases.h"

#define TALK_SECONDS 30

/* eavesdrop.py looks for these. */
#define SECRET "a secret payload"
#define SECRET_TAG 0x5ec2e7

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

/* A short message and a long one. */
static void tell_secrets(void)
{
	static char out[4096][sizeof(SECRET)], in[sizeof(out)];
	const int lengths[] = { sizeof(SECRET), sizeof(out) };

	for (size_t i = 0; i < COUNT_OF(out); i++)
		memcpy(out[i], SECRET, sizeof(SECRET));
	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		MPI_Sendrecv(out, lengths[i], MPI_BYTE, right, SECRET_TAG, in, lengths[i], MPI_BYTE,
			     left, SECRET_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		CHECK(!memcmp(in, out, lengths[i]));
	}
}

int main(int argc, char **argv)
{
	bool threaded = argc > 1 && !strcmp(argv[1], "--threads");
	int wanted = threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided;

	MPI_Init_thread(&argc, &argv, wanted, &provided);
	CHECK_THAT(provided, >=, wanted);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	CHECK_THAT(ranks, >=, 2);
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;

	if (argc > 1 && !strcmp(argv[1], "--secrets")) {
		tell_secrets();
		return MPI_Finalize();
	}
	if (argc > 1 && !strcmp(argv[1], "--keep-talking"))
		keep_talking();
	if (threaded) {
		run_cases(thread_cases);
	} else {
		run_cases(point_to_point_cases);
		run_cases(collective_cases);
		run_cases(window_cases);
	}
	MPI_Finalize();
	if (rank == 0)
		puts("all passed");
	return 0;
}
