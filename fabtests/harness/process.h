/*
 * Peers in processes of their own. Each is this program run afresh, so it shares no socket or
 * thread with the test, and reads the settings that are in the environment when it starts.
 */
#pragma once
#include <sys/types.h>

#include "harness/node.h"

#define ROLE_OPTION "--role"

struct process {
	pid_t pid;
	int channel;
	struct name name; /* of its node */
};

/*
 * Defines what a peer process does. It gets an open node whose peer is the test's node, and
 * parent. When it returns, the node is closed and the process exits.
 */
#define ROLE(name)                                                                                 \
	static void name(struct node *node, struct process *parent);                               \
	__attribute__((constructor)) static void register_##name(void)                             \
	{                                                                                          \
		static struct role entry = { #name, name, NULL };                                  \
		role_register(&entry);                                                             \
	}                                                                                          \
	static void name(struct node *node, struct process *parent)

/*
 * Starts a role with these fields of struct node_options. Unless they name an address, which the
 * caller has inserted already, the new node becomes the peer of ours.
 */
#define START(role, node, ...) process_start(#role, node, &(struct node_options){ __VA_ARGS__ })

struct role {
	const char *name;
	void (*play)(struct node *node, struct process *parent);
	struct role *next;
};

void role_register(struct role *role);
void role_play(const char *name);

struct process *process_start(const char *role, struct node *node,
			      const struct node_options *options);

/* Returns once the other side has made the same call. */
void process_meet(struct process *other);

/* For a role that is to be killed. */
_Noreturn void serve_forever(void);

/* Each returns once it has taken effect. */
void process_kill(struct process *process);
void process_stop(struct process *process);
void process_continue(struct process *process);

/* Waits for it to exit, which it must do with success. */
void process_join(struct process *process);
