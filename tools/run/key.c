/* The key of --encrypt: a file that lasts as long as the job. Only its name is passed on. */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run.h"

#define KEY_BYTES 32

static char path[PATH_MAX + sizeof("/.tern-key.XXXXXX")];
static sigset_t awaited, original_mask;

static void remove_key(void)
{
	if (unlink(path))
		warn("cannot remove the key %s", path);
}

/* In letters, since white space at the end of a key file does not count. */
static void write_key(int fd)
{
	char key[2 * KEY_BYTES];

	if (getentropy(key, sizeof(key)))
		err(EXIT_REFUSED, "cannot draw a key");
	for (size_t i = 0; i < sizeof(key); i++)
		key[i] = (char)('a' + (key[i] & 0xf));
	if (write(fd, key, sizeof(key)) != sizeof(key) || close(fd))
		err(EXIT_REFUSED, "cannot write the key %s", path);
	explicit_bzero(key, sizeof(key));
}

/* These wait until there is a job to pass them to, so that none leaves the key behind. */
static void hold_signals(void)
{
	static const int job_control_and_faults[] = { SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGSEGV,
						      SIGBUS,  SIGFPE,	SIGILL,	 SIGTRAP, SIGSYS };

	sigfillset(&awaited);
	for (size_t i = 0; i < COUNT_OF(job_control_and_faults); i++)
		sigdelset(&awaited, job_control_and_faults[i]);
	sigprocmask(SIG_BLOCK, &awaited, &original_mask);
	signal(SIGCHLD, SIG_DFL);
}

void key_make(const char *folder)
{
	char absolute[PATH_MAX];
	int fd;

	if (!folder && !(folder = getenv("HOME")))
		errx(EXIT_REFUSED, "HOME is not set: name a folder with --encrypt=FOLDER");
	if (!realpath(folder, absolute))
		err(EXIT_REFUSED, "cannot make a key in %s", folder);
	snprintf(path, sizeof(path), "%s/.tern-key.XXXXXX", absolute);
	hold_signals();
	fd = mkstemp(path);
	if (fd < 0)
		err(EXIT_REFUSED, "cannot make a key in %s", folder);
	atexit(remove_key);
	write_key(fd);
	environment_set("FI_TERN_AUTH_KEY_FILE", path);
	environment_set("FI_TERN_ENCRYPT", "on");
}

/* As fork. The child first gets the signals that have waited, so that a Ctrl-C starts no job. */
static pid_t fork_with_signals(void)
{
	int gate[2], number;
	pid_t job;
	char none;

	if (pipe2(gate, O_CLOEXEC) || (job = fork()) < 0)
		err(EXIT_REFUSED, "cannot start the job");
	while (job && (number = sigtimedwait(&awaited, NULL, &(struct timespec){ 0 })) > 0)
		if (number != SIGCHLD)
			kill(job, number);
	close(gate[1]);
	if (!job && read(gate[0], &none, 1) < 0)
		_exit(EXIT_REFUSED);
	close(gate[0]);
	return job;
}

/* As exec will, drops handlers first: some of libfabric's libraries have theirs call exit. */
static void release_signals(void)
{
	struct sigaction action;

	for (int number = 1; number < NSIG; number++)
		if (!sigaction(number, NULL, &action) && action.sa_handler != SIG_IGN)
			signal(number, SIG_DFL);
	sigprocmask(SIG_SETMASK, &original_mask, NULL);
}

void key_guard_job(void)
{
	pid_t job = fork_with_signals();
	siginfo_t info;
	int status = 0;

	if (!job) {
		release_signals();
		return;
	}
	/* What comes from the terminal has reached the job too. */
	while (!waitpid(job, &status, WNOHANG))
		if (sigwaitinfo(&awaited, &info) > 0 && info.si_signo != SIGCHLD &&
		    (info.si_code != SI_KERNEL || info.si_signo == SIGHUP))
			kill(job, info.si_signo);
	exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}
