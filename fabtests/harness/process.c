#include "harness/process.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/memory.h"
#include "harness/op.h"

static struct role *roles;

void role_register(struct role *role)
{
	for (const struct role *other = roles; other; other = other->next)
		CHECK(strcmp(other->name, role->name) != 0);
	role->next = roles;
	roles = role;
}

static void tell(const struct process *other, const void *data, size_t len)
{
	CHECK_EQ(send(other->channel, data, len, MSG_NOSIGNAL), len);
}

static void hear(const struct process *other, void *data, size_t len)
{
	ssize_t heard;

	WAIT_UNTIL((heard = recv(other->channel, data, len, MSG_DONTWAIT)) >= 0);
	if ((size_t)heard != len)
		FAIL("the other process has ended");
}

void role_play(const char *name)
{
	struct process parent = { .pid = getppid(), .channel = STDIN_FILENO };
	const struct role *role = roles;
	struct node_options options;
	struct node *node;

	OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	while (role && strcmp(role->name, name) != 0)
		role = role->next;
	CHECK(role);
	hear(&parent, &options, sizeof(options));
	hear(&parent, &parent.name, sizeof(parent.name));
	node = node_open(&options);
	node->peer = node_insert(node, &parent.name);
	tell(&parent, &node->name, sizeof(node->name));
	process_meet(&parent);
	role->play(node, &parent);
}

struct process *process_start(const char *role, struct node *node,
			      const struct node_options *options)
{
	char *arguments[] = { "tern-test-peer", ROLE_OPTION, (char *)role, NULL };
	struct process *process = zeroed(sizeof(*process));
	posix_spawn_file_actions_t actions;
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
	OK(posix_spawn_file_actions_init(&actions));
	OK(posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO));
	OK(posix_spawn(&process->pid, "/proc/self/exe", &actions, NULL, arguments, environ));
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	process->channel = ends[0];

	tell(process, options, sizeof(*options));
	tell(process, &node->name, sizeof(node->name));
	hear(process, &process->name, sizeof(process->name));
	if (!options->name.len)
		node->peer = node_insert(node, &process->name);
	process_meet(process);
	return process;
}

void process_meet(struct process *other)
{
	char token = 0;

	tell(other, &token, 1);
	hear(other, &token, 1);
}

void serve_forever(void)
{
	for (;;)
		settle();
}

static int signal_and_wait(const struct process *process, int signal, int wait_options)
{
	int status;

	OK(kill(process->pid, signal));
	CHECK_EQ(waitpid(process->pid, &status, wait_options), process->pid);
	return status;
}

void process_kill(struct process *process)
{
	int status = signal_and_wait(process, SIGKILL, 0);

	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	close(process->channel);
}

void process_stop(struct process *process)
{
	int status = signal_and_wait(process, SIGSTOP, WUNTRACED);

	CHECK(WIFSTOPPED(status));
}

void process_continue(struct process *process)
{
	OK(kill(process->pid, SIGCONT));
}

void process_join(struct process *process)
{
	int status;

	WAIT_UNTIL(waitpid(process->pid, &status, WNOHANG) == process->pid);
	CHECK_EQ(status, 0);
	close(process->channel);
}
