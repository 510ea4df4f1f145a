/* Times blocking MPI messages back and forth between two ranks, for the given seconds a size. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/fail.h"
#include "common/number.h"

#define SIZE_MOST (1 << 20)
#define BATCH 32 /* round trips between two agreements on whether to go on */

static int rank;
static char *out, *in;

static double one_way_us(int size, uint64_t duration_ns)
{
	uint64_t started_ns = now_ns(), elapsed_ns = 0, trips = 0;

	for (; elapsed_ns < duration_ns; trips += BATCH) {
		for (int i = 0; i < 2 * BATCH; i++) {
			if (i % 2 == rank)
				MPI_Send(out, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
			else
				MPI_Recv(in, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
					 MPI_STATUS_IGNORE);
		}
		elapsed_ns = now_ns() - started_ns;
		MPI_Bcast(&elapsed_ns, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
	}
	if (in[size - 1] != 1 + !rank)
		fail("the ping-pong gave wrong data");
	return (double)elapsed_ns / 2000 / (double)trips;
}

int main(int argc, char **argv)
{
	static const int sizes[] = { 8, 64 << 10, SIZE_MOST };
	uint64_t duration_ns = number_parse_seconds(argc == 2 ? argv[1] : "", "the argument");
	double us[3];

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	out = memset(must_alloc(SIZE_MOST, 1), 1 + rank, SIZE_MOST);
	in = must_alloc(SIZE_MOST, 1);
	for (int i = 0; i < 3; i++) {
		one_way_us(sizes[i], duration_ns / 8 + 1); /* connects, and warms up */
		us[i] = one_way_us(sizes[i], duration_ns);
	}
	if (!rank)
		printf("{\"8_us\":%g,\"64K_us\":%g,\"1M_us\":%g}\n", us[0], us[1], us[2]);
	fflush(stdout);
	free(in);
	free(out);
	return MPI_Finalize();
}
