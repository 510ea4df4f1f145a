/* Lines of text over a stream socket, by which the sides of a benchmark agree on what to do. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONTROL_LINE_MAX 1024

struct control {
	int fd;
	bool closed;
	uint64_t timeout_ns; /* the longest wait for a line */
	/* If set, runs about every millisecond of a wait: the peer may need our provider to act. */
	void (*while_waiting)(void *arg);
	void *arg;
	size_t buffered;
	char buffer[CONTROL_LINE_MAX];
	char line[CONTROL_LINE_MAX];
};

void control_init(struct control *control, int fd, uint64_t timeout_ns);

/* Forks, and joins the two processes. True in the child, which dies with its parent. */
bool control_fork(struct control *control, uint64_t timeout_ns);

void control_send(struct control *control, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Makes the peer fail with this message at its next receive or check. */
void control_send_error(struct control *control, const char *message);

/* Whether a line has arrived, without waiting. Fails if the peer has failed or gone. */
bool control_check(struct control *control);

/* The next line, with only printable characters. It is valid until the next receive. */
char *control_receive(struct control *control);

/* What follows the line's first word, or NULL if that is not `word`. */
char *control_match(char *line, const char *word);

/* Receives a line that must start with `word`, and returns the rest. */
char *control_expect(struct control *control, const char *word);

/* Takes the next number from the rest of a line, and fails unless it is in range. */
uint64_t control_number(char **rest, uint64_t least, uint64_t most);
