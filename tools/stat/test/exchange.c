/* exchange FILE: an MPI job whose ranks all send to each other, until FILE exists or for a minute.
 */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

#define BLOCK_BYTES 200000
#define LIMIT_SECONDS 60

int main(int argc, char **argv)
{
	char *out, *in;
	int ranks, done = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	out = calloc(ranks, BLOCK_BYTES);
	in = calloc(ranks, BLOCK_BYTES);
	if (argc != 2 || !out || !in)
		MPI_Abort(MPI_COMM_WORLD, 2);
	for (double start = MPI_Wtime(); !done;) {
		MPI_Alltoall(out, BLOCK_BYTES, MPI_BYTE, in, BLOCK_BYTES, MPI_BYTE, MPI_COMM_WORLD);
		usleep(20000);
		done = !access(argv[1], F_OK) || MPI_Wtime() - start > LIMIT_SECONDS;
		MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
	}
	free(out);
	free(in);
	return MPI_Finalize();
}
