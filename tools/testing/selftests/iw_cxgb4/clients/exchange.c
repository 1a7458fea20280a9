// SPDX-License-Identifier: GPL-2.0
/*
 * An MPI job in which every rank sends every other rank messages of several
 * sizes, all at once, and checks each byte that it gets.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* One that is sent at once, one in pieces, and one that the receiver reads. */
static const int sizes[] = { 1, 20000, 300000 };

static unsigned char byte(int from, int to, int at)
{
	return (at * 2654435761u + from * 0x1000000u + to * 0x11000000u) >> 24;
}

/* Returns how many bytes have arrived as they should. */
static long exchange(int rank, int ranks, int size)
{
	unsigned char *out = malloc((size_t)ranks * size), *in = calloc(ranks, size);
	long good = 0;

	if (!out || !in)
		MPI_Abort(MPI_COMM_WORLD, 1);
	for (int at = 0; at < ranks * size; at++)
		out[at] = byte(rank, at / size, at % size);
	MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, MPI_COMM_WORLD);
	for (int at = 0; at < ranks * size; at++)
		good += in[at] == byte(at / size, rank, at % size);
	free(out);
	free(in);
	return good;
}

int main(int argc, char **argv)
{
	long good = 0, total;
	int rank, ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		good += exchange(rank, ranks, sizes[i]);
	MPI_Allreduce(&good, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	MPI_Barrier(MPI_COMM_WORLD);
	printf("rank %d of %d: %ld good bytes in all\n", rank, ranks, total);
	fflush(stdout);
	return MPI_Finalize();
}
