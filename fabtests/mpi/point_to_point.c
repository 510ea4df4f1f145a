#include <stdlib.h>

#include "mpi/cases.h"

#define WORLD MPI_COMM_WORLD

static const int sizes[] = { 0, 1, 128, 129, 1500, 65536, 65537, 1000000 };

static int bytes_in(const MPI_Status *status)
{
	int count;

	MPI_Get_count(status, MPI_BYTE, &count);
	return count;
}

static void pass_around(int len)
{
	void *out = allocate_pattern(len, rank), *in = allocate(len);
	MPI_Status status;

	MPI_Sendrecv(out, len, MPI_BYTE, right, 1, in, len, MPI_BYTE, left, 1, WORLD, &status);
	CHECK_EQ(bytes_in(&status), len);
	CHECK_PATTERN(in, len, left);
	free(out);
	free(in);
}

static void sizes_from_nothing_to_32_mib(void)
{
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		pass_around(sizes[i]);
	pass_around(32 * MIB + 1);
}

static void wildcards_keep_each_senders_order(void)
{
	const int count = COUNT_OF(sizes), room = sizes[count - 1];
	int *next_tags = allocate(ranks * sizeof(int));
	void *buf = allocate(room);
	MPI_Status status;

	for (int tag = 0; rank != 0 && tag < count; tag++) {
		pattern_fill(buf, sizes[tag], rank * count + tag);
		MPI_Send(buf, sizes[tag], MPI_BYTE, 0, tag, WORLD);
	}
	for (int i = 0; rank == 0 && i < count * (ranks - 1); i++) {
		MPI_Recv(buf, room, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
		CHECK_EQ(status.MPI_TAG, next_tags[status.MPI_SOURCE]++);
		CHECK_EQ(bytes_in(&status), sizes[status.MPI_TAG]);
		CHECK_PATTERN(buf, sizes[status.MPI_TAG],
			      status.MPI_SOURCE * count + status.MPI_TAG);
	}
	free(next_tags);
	free(buf);
}

static void probe_each_size(bool matched)
{
	for (int tag = 0; tag < (int)COUNT_OF(sizes); tag++) {
		int len = sizes[tag], found;
		void *out = allocate_pattern(len, rank), *in = allocate(len);
		MPI_Message message;
		MPI_Request send;
		MPI_Status status;

		MPI_Isend(out, len, MPI_BYTE, right, tag, WORLD, &send);
		if (matched)
			MPI_Mprobe(left, tag, WORLD, &message, &status);
		else
			MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
		CHECK(status.MPI_SOURCE == left && status.MPI_TAG == tag);
		CHECK_EQ(bytes_in(&status), len);
		MPI_Iprobe(left, tag, WORLD, &found, MPI_STATUS_IGNORE);
		CHECK_EQ(found, !matched);
		if (matched)
			MPI_Mrecv(in, len, MPI_BYTE, &message, MPI_STATUS_IGNORE);
		else
			MPI_Recv(in, len, MPI_BYTE, left, tag, WORLD, MPI_STATUS_IGNORE);
		CHECK_PATTERN(in, len, left);
		MPI_Wait(&send, MPI_STATUS_IGNORE);
		free(out);
		free(in);
	}
}

static void probes(void)
{
	probe_each_size(false);
}

static void matched_probes(void)
{
	probe_each_size(true);
}

static void a_cancelled_receive_takes_nothing(void)
{
	int untouched = -1, cancelled;
	MPI_Request receive;
	MPI_Status status;

	MPI_Irecv(&untouched, 1, MPI_INT, left, 1, WORLD, &receive);
	MPI_Cancel(&receive);
	MPI_Wait(&receive, &status);
	MPI_Test_cancelled(&status, &cancelled);
	CHECK(cancelled);
	MPI_Barrier(WORLD);
	pass_around(sizeof(untouched));
	CHECK_EQ(untouched, -1);
}

static void synchronous_sends_wait_for_their_receives(void)
{
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		void *out = allocate_pattern(sizes[i], rank), *in = allocate(sizes[i]);
		MPI_Request send;
		int done;

		MPI_Issend(out, sizes[i], MPI_BYTE, right, 1, WORLD, &send);
		MPI_Barrier(WORLD);
		MPI_Test(&send, &done, MPI_STATUS_IGNORE);
		CHECK(!done);
		MPI_Barrier(WORLD);
		MPI_Recv(in, sizes[i], MPI_BYTE, left, 1, WORLD, MPI_STATUS_IGNORE);
		MPI_Wait(&send, MPI_STATUS_IGNORE);
		CHECK_PATTERN(in, sizes[i], left);
		free(out);
		free(in);
	}
}

static void many_unexpected_messages_are_taken_in_reverse(void)
{
	enum {
		COUNT = 10000,
		LEN = 200
	};
	MPI_Request *sends = allocate(COUNT * sizeof(MPI_Request));
	char *out = allocate(COUNT * LEN), in[LEN];

	for (int tag = 0; tag < COUNT; tag++) {
		pattern_fill(out + tag * LEN, tag % LEN, rank * COUNT + tag);
		MPI_Isend(out + tag * LEN, tag % LEN, MPI_BYTE, right, tag, WORLD, &sends[tag]);
	}
	for (int tag = COUNT - 1; tag >= 0; tag--) {
		MPI_Recv(in, LEN, MPI_BYTE, left, tag, WORLD, MPI_STATUS_IGNORE);
		CHECK_PATTERN(in, tag % LEN, left * COUNT + tag);
	}
	for (int tag = 0; tag < COUNT; tag++)
		MPI_Wait(&sends[tag], MPI_STATUS_IGNORE);
	free(sends);
	free(out);
}

static void pass_strided(int count)
{
	int *out = allocate(3 * sizeof(int) * count), *in = allocate(2 * sizeof(int) * count);
	MPI_Datatype every_third, every_second;

	MPI_Type_vector(count, 1, 3, MPI_INT, &every_third);
	MPI_Type_vector(count, 1, 2, MPI_INT, &every_second);
	MPI_Type_commit(&every_third);
	MPI_Type_commit(&every_second);
	for (int i = 0; i < 3 * count; i++)
		out[i] = i + rank;
	MPI_Sendrecv(out, 1, every_third, right, 1, in, 1, every_second, left, 1, WORLD,
		     MPI_STATUS_IGNORE);
	for (int i = 0; i < 2 * count; i++)
		CHECK_EQ(in[i], i % 2 ? 0 : i / 2 * 3 + left);
	MPI_Type_free(&every_third);
	MPI_Type_free(&every_second);
	free(out);
	free(in);
}

static void non_contiguous_types(void)
{
	pass_strided(3);
	pass_strided(1000);
	pass_strided(500000);
}

static void truncation_is_reported(void)
{
	char out[1000] = "", in[10];
	MPI_Request send;
	MPI_Comm lenient;
	int error;

	MPI_Comm_dup(WORLD, &lenient);
	MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
	MPI_Isend(out, sizeof(out), MPI_BYTE, right, 1, lenient, &send);
	MPI_Error_class(MPI_Recv(in, sizeof(in), MPI_BYTE, left, 1, lenient, MPI_STATUS_IGNORE),
			&error);
	CHECK_EQ(error, MPI_ERR_TRUNCATE);
	MPI_Wait(&send, MPI_STATUS_IGNORE);
	MPI_Comm_free(&lenient);
}

const struct test_case point_to_point_cases[] = {
	CASE(sizes_from_nothing_to_32_mib),
	CASE(wildcards_keep_each_senders_order),
	CASE(probes),
	CASE(matched_probes),
	CASE(a_cancelled_receive_takes_nothing),
	CASE(synchronous_sends_wait_for_their_receives),
	CASE(many_unexpected_messages_are_taken_in_reverse),
	CASE(non_contiguous_types),
	CASE(truncation_is_reported),
	{ 0 },
};
