#include "common/control.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/fail.h"
#include "common/number.h"

#define ERROR_WORD "error "

void control_init(struct control *control, int fd, uint64_t timeout_ns)
{
	*control = (struct control){ .fd = fd, .timeout_ns = timeout_ns };
}

bool control_fork(struct control *control, uint64_t timeout_ns)
{
	bool child;
	int fds[2];

	must_sys(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), "socketpair");
	fflush(stdout);
	child = must_sys(fork(), "fork") == 0;
	if (child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	close(fds[!child]);
	control_init(control, fds[child], timeout_ns);
	return child;
}

void control_send(struct control *control, const char *format, ...)
{
	char line[CONTROL_LINE_MAX];
	va_list args;
	size_t length;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	length = strlen(line);
	line[length++] = '\n';
	/* A peer that has gone may have left its reason, which the next receive reports. */
	while (send(control->fd, line, length, MSG_NOSIGNAL) < 0 && errno == EINTR)
		;
}

void control_send_error(struct control *control, const char *message)
{
	control_send(control, ERROR_WORD "%s", message);
}

static void read_available(struct control *control)
{
	size_t room = sizeof(control->buffer) - control->buffered;
	ssize_t got;

	if (!room)
		fail("the other side sent an overlong line; is it the same program?");
	got = recv(control->fd, control->buffer + control->buffered, room, MSG_DONTWAIT);
	if (got > 0)
		control->buffered += (size_t)got;
	else if (!got || (errno != EAGAIN && errno != EINTR))
		control->closed = true;
}

static char *line_end(struct control *control)
{
	return memchr(control->buffer, '\n', control->buffered);
}

static char *take_line(struct control *control)
{
	size_t length = (size_t)(line_end(control) - control->buffer);

	for (size_t i = 0; i < length; i++)
		control->line[i] =
			isprint((unsigned char)control->buffer[i]) ? control->buffer[i] : '?';
	control->line[length] = '\0';
	control->buffered -= length + 1;
	memmove(control->buffer, control->buffer + length + 1, control->buffered);
	return control->line;
}

bool control_check(struct control *control)
{
	if (!line_end(control))
		read_available(control);
	if (!line_end(control)) {
		if (control->closed)
			fail("the other side has gone");
		return false;
	}
	if (!strncmp(control->buffer, ERROR_WORD, strlen(ERROR_WORD)))
		fail("the other side failed: %s", take_line(control) + strlen(ERROR_WORD));
	return true;
}

char *control_receive(struct control *control)
{
	uint64_t deadline_ns = now_ns() + control->timeout_ns;
	struct pollfd readable = { .fd = control->fd, .events = POLLIN };

	while (!control_check(control)) {
		if (now_ns() > deadline_ns)
			fail("the other side said nothing for %g s; is it busy with someone else?",
			     (double)control->timeout_ns / NS_PER_S);
		if (control->while_waiting)
			control->while_waiting(control->arg);
		poll(&readable, 1, control->while_waiting ? 1 : 1000);
	}
	return take_line(control);
}

char *control_match(char *line, const char *word)
{
	size_t length = strlen(word);

	if (strncmp(line, word, length) != 0 || (line[length] && line[length] != ' '))
		return NULL;
	return line + length + (line[length] == ' ');
}

char *control_expect(struct control *control, const char *word)
{
	char *rest = control_match(control_receive(control), word);

	if (!rest)
		fail("expected \"%s\" from the other side, but got \"%.60s\"", word, control->line);
	return rest;
}

uint64_t control_number(char **rest, uint64_t least, uint64_t most)
{
	const char *word = strsep(rest, " ");

	return number_parse(word ? word : "", least, most, "a value from the other side");
}
