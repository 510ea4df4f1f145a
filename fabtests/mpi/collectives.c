#include <stdlib.h>

#include "mpi/cases.h"

#define WORLD MPI_COMM_WORLD

/* MPI libraries change algorithm with the size. */
#define FOR_EACH_COUNT(count) for (int(count) = 1; (count) < 1000000; (count) *= 500)

static void broadcasts(void)
{
	FOR_EACH_COUNT(len) {
		for (int root = 0; root < ranks; root++) {
			void *buf = allocate_pattern(len, rank);

			MPI_Bcast(buf, len, MPI_BYTE, root, WORLD);
			CHECK_PATTERN(buf, len, root);
			free(buf);
		}
	}
}

/* The sum of i + r over the first terms ranks. */
static void check_sums(const int *sums, int count, int terms)
{
	for (int i = 0; i < count; i++)
		CHECK_EQ(sums[i], terms * i + terms * (terms - 1) / 2);
}

static void reductions(void)
{
	FOR_EACH_COUNT(count) {
		int *mine = allocate(count * sizeof(int)), *sums = allocate(count * sizeof(int));
		MPI_Request request;

		for (int i = 0; i < count; i++)
			mine[i] = i + rank;
		MPI_Reduce(mine, sums, count, MPI_INT, MPI_SUM, 0, WORLD);
		check_sums(sums, count, rank == 0 ? ranks : 0);
		MPI_Allreduce(mine, sums, count, MPI_INT, MPI_SUM, WORLD);
		check_sums(sums, count, ranks);
		MPI_Scan(mine, sums, count, MPI_INT, MPI_SUM, WORLD);
		check_sums(sums, count, rank + 1);
		MPI_Iallreduce(MPI_IN_PLACE, mine, count, MPI_INT, MPI_SUM, WORLD, &request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		check_sums(mine, count, ranks);
		free(mine);
		free(sums);
	}
}

static void gathers_and_scatters(void)
{
	FOR_EACH_COUNT(len) {
		char *mine = allocate_pattern(len, rank), *all = allocate((size_t)len * ranks);
		char *back = allocate(len);

		MPI_Gather(mine, len, MPI_BYTE, all, len, MPI_BYTE, 1, WORLD);
		MPI_Scatter(all, len, MPI_BYTE, back, len, MPI_BYTE, 1, WORLD);
		CHECK_PATTERN(back, len, rank);
		MPI_Allgather(mine, len, MPI_BYTE, all, len, MPI_BYTE, WORLD);
		for (int other = 0; other < ranks; other++)
			CHECK_PATTERN(all + other * len, len, other);
		free(mine);
		free(all);
		free(back);
	}
}

static void all_to_all(void)
{
	FOR_EACH_COUNT(len) {
		char *out = allocate((size_t)len * ranks), *in = allocate((size_t)len * ranks);

		for (int other = 0; other < ranks; other++)
			pattern_fill(out + other * len, len, rank * ranks + other);
		MPI_Alltoall(out, len, MPI_BYTE, in, len, MPI_BYTE, WORLD);
		for (int other = 0; other < ranks; other++)
			CHECK_PATTERN(in + other * len, len, other * ranks + rank);
		free(out);
		free(in);
	}
}

static void split_communicators(void)
{
	int highest = rank;
	MPI_Comm half;

	MPI_Comm_split(WORLD, rank % 2, rank, &half);
	MPI_Allreduce(MPI_IN_PLACE, &highest, 1, MPI_INT, MPI_MAX, half);
	CHECK_EQ(highest, rank + (ranks - 1 - rank) / 2 * 2);
	MPI_Comm_free(&half);
}

const struct test_case collective_cases[] = {
	CASE(broadcasts), CASE(reductions),	     CASE(gathers_and_scatters),
	CASE(all_to_all), CASE(split_communicators), { 0 },
};
