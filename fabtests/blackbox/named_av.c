/* Address vectors that processes share by name. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/test.h"

#define KILLS 3
#define CHURNED 64

static struct node_options own_vector(void)
{
	struct node_options options = { .caps = FI_SHARED_AV | FI_SOURCE };

	snprintf(options.av_name, sizeof(options.av_name), "test %d", getpid());
	return options;
}

static int try_open(const struct node *node, const char *name, uint64_t flags)
{
	struct fid_av *av;
	int result = fi_av_open(node->domain, &(struct fi_av_attr){ .name = name, .flags = flags },
				&av, NULL);

	return result ? result : fi_close(&av->fid);
}

/* An address to which nothing is sent. */
static struct name with_port(const struct node *node, uint16_t port)
{
	struct name name = node->name;

	((struct sockaddr_in *)name.bytes)->sin_port = htons(port);
	return name;
}

/* The file of the one named vector that this process has open. */
static const char *file_of_vector(void)
{
	static char path[256];
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], *found = NULL;

	while (!found && fgets(line, sizeof(line), maps))
		found = strstr(line, "/dev/shm/tern-av-");
	CHECK(found && sscanf(found, "%255s", path) == 1);
	fclose(maps);
	return path;
}

TEST(a_reader_follows_what_a_writer_inserts_and_removes)
{
	struct node_options options = own_vector();
	struct node *writer = node_open(&options), *first = OPEN(), *second = OPEN(), *reader;
	struct message *receive;

	options.av_flags = FI_READ;
	reader = node_open(&options);
	first->peer = node_insert(first, &reader->name);
	reader->peer = node_insert(writer, &first->name);
	CHECK_EQ(node_insert(writer, &first->name), reader->peer);
	exchange(reader, first);

	OK(fi_av_remove(writer->av, &reader->peer, 1, 0));
	CHECK_EQ(fi_inject(reader->ep, NULL, 0, reader->peer), -FI_EINVAL);
	CHECK_EQ(node_insert(writer, &second->name), reader->peer);
	transfer(reader, second, SMALL);
	CHECK_EQ(node_insert(writer, &first->name), 1);
	node_close(writer);
	receive = post_receive(reader, SMALL, 1);
	AWAIT(&post_send(first, SMALL, 1)->op);
	AWAIT_MESSAGE(receive);
	CHECK_EQ(receive->op.source, 1);

	CHECK_EQ(fi_av_insert(reader->av, reader->name.bytes, 1, NULL, 0, NULL), -FI_EACCES);
	CHECK_EQ(fi_av_remove(reader->av, &reader->peer, 1, 0), -FI_EACCES);
}

TEST(a_vector_ends_with_its_last_user)
{
	struct node_options options = own_vector();
	struct node *plain = OPEN(), *user;
	const char *path;

	CHECK_EQ(try_open(plain, options.av_name, FI_READ), -FI_ENOENT);
	CHECK_EQ(try_open(plain, NULL, FI_READ), -FI_EBADFLAGS);
	CHECK_EQ(try_open(plain, options.av_name, FI_AV_USER_ID), -FI_EBADFLAGS);
	user = node_open(&options);
	path = file_of_vector();
	OK(try_open(plain, options.av_name, FI_READ));
	OK(access(path, F_OK));
	node_close(user);
	CHECK(access(path, F_OK));
}

ROLE(churn)
{
	for (uint16_t i = 0;; i++) {
		struct name name = with_port(node, 1 + scramble(i) % CHURNED);
		fi_addr_t index = node_insert(node, &name);

		if (i % 2)
			OK(fi_av_remove(node->av, &index, 1, 0));
	}
}

TEST_WITH(UDP_LINK, what_a_killed_last_user_left_is_forgotten)
{
	struct node_options options = own_vector();
	struct node *plain = OPEN();

	process_kill(process_start("churn", plain, &options));
	CHECK_EQ(try_open(plain, options.av_name, FI_READ), -FI_ENOENT);
	process_kill(process_start("churn", plain, &options));
	CHECK_EQ(node_insert(node_open(&options), &(struct name[]){ with_port(plain, 999) }[0]), 0);
}

/* Every address can be found by its index and by its name, and no index is lost. */
static void check_and_refill(struct node *node)
{
	fi_addr_t held = 0;

	for (fi_addr_t index = 0; index < 2 * CHURNED; index++) {
		struct name name = { .len = sizeof(name.bytes) };

		if (!fi_av_lookup(node->av, index, name.bytes, &name.len)) {
			CHECK_EQ(node_insert(node, &name), index);
			OK(fi_av_remove(node->av, &index, 1, 0));
		}
	}
	for (; held < CHURNED; held++) {
		struct name name = with_port(node, 1 + held);

		CHECK_EQ(node_insert(node, &name), held);
	}
}

TEST_WITH(UDP_LINK, killing_writers_leaves_the_vector_whole)
{
	struct node_options options = own_vector();
	struct node *node = node_open(&options);

	for (int i = 0; i < KILLS; i++) {
		struct process *writer = process_start("churn", node, &options);

		for (int j = 0; j < 50; j++)
			CHECK_EQ(node_insert(node, &writer->name), node->peer);
		process_kill(writer);
		check_and_refill(node);
	}
}

ROLE(change_once)
{
	struct name first = with_port(node, 1), second = with_port(node, 2);
	fi_addr_t index = node_insert(node, &first);

	process_meet(parent);
	raise(SIGSTOP);
	node_insert(node, &second);
	OK(fi_av_remove(node->av, &index, 1, 0));
	node_insert(node, &first);
	raise(SIGSTOP);
}

static void *map_vector(size_t *len)
{
	int fd = open(file_of_vector(), O_RDWR);
	struct stat status;
	void *memory;

	OK(fstat(fd, &status));
	*len = status.st_size;
	memory = mmap(NULL, *len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(memory != MAP_FAILED && !close(fd));
	return memory;
}

/* Steps through a writer's instructions, and goes on from each state that it could have left. */
TEST_WITH(UDP_LINK, a_writer_may_die_at_any_instruction)
{
	struct node_options options = own_vector();
	struct node *node = node_open(&options);
	struct process *writer;
	size_t len, count = 0;
	char *shared, *states[64];
	int status;

	if (sanitized())
		skip("a sanitizer's instructions are too many");
	writer = process_start("change_once", node, &options);
	if (ptrace(PTRACE_SEIZE, writer->pid, NULL, NULL))
		skip("ptrace is not allowed");
	process_meet(writer);
	CHECK_EQ(waitpid(writer->pid, &status, 0), writer->pid);
	shared = map_vector(&len);
	do {
		if (!count || memcmp(states[count - 1], shared, len) != 0) {
			CHECK(count < COUNT_OF(states));
			states[count++] = memcpy(zeroed(len), shared, len);
		}
		OK(ptrace(PTRACE_SINGLESTEP, writer->pid, NULL, NULL));
		CHECK_EQ(waitpid(writer->pid, &status, 0), writer->pid);
	} while (WSTOPSIG(status) == SIGTRAP);
	process_kill(writer);
	CHECK_THAT(count, >, 20);
	while (count--) {
		memcpy(shared, states[count], len);
		check_and_refill(node);
	}
	OK(munmap(shared, len));
}

TEST_WITH(UDP_LINK, a_vector_grows_for_all_and_survives_garbage)
{
	struct node_options options = own_vector();
	struct node *a = node_open(&options), *b = node_open(&options);
	uint32_t *words;
	size_t len;

	for (uint16_t port = 1; port <= 2000; port++) {
		struct name name = with_port(a, port);

		CHECK_EQ(node_insert(port % 2 ? a : b, &name), port - 1);
	}
	words = map_vector(&len);
	for (uint64_t round = 0; round < 24; round++) {
		struct name name = { .len = sizeof(name.bytes) };
		fi_addr_t index = scramble(round) % 4000;
		int ret;

		for (size_t i = 0; i < len / sizeof(*words); i++)
			words[i] = (uint32_t)scramble(round << 32 | i) >> (round + 8) % 32;
		ret = fi_av_lookup(a->av, index, name.bytes, &name.len);
		CHECK(!ret || ret == -FI_EINVAL);
		ret = fi_av_remove(a->av, &index, 1, 0);
		CHECK(!ret || ret == -FI_EINVAL);
		CHECK_EQ(fi_av_insert(b->av, a->name.bytes, 1, NULL, 0, NULL), 1);
	}
	CHECK_EQ(try_open(a, options.av_name, 0), -FI_EINVAL);
	OK(munmap(words, len));
}
