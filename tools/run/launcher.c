/* What the command itself could do to keep the job off tern. */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run.h"

#define IS_ONE_OF(word, ...) is_one_of(word, (const char *const[]){ __VA_ARGS__, NULL })

static bool is_one_of(const char *word, const char *const *words)
{
	while (*words && strcmp(word, *words) != 0)
		words++;
	return *words;
}

/* The file that execvp would run, with links followed. */
static bool resolve(const char *program, char path[PATH_MAX])
{
	const char *folders = getenv("PATH");
	char candidate[PATH_MAX];

	if (strchr(program, '/'))
		return realpath(program, path);
	while (folders && *folders) {
		int len = (int)strcspn(folders, ":");

		snprintf(candidate, sizeof(candidate), "%.*s%s%s", len, folders, len ? "/" : "",
			 program);
		if (!access(candidate, X_OK))
			return realpath(candidate, path);
		folders += len + (folders[len] == ':');
	}
	return false;
}

bool launcher_is_open_mpi_4(const char *program)
{
	char path[PATH_MAX];

	return resolve(program, path) && !strcmp(basename(path), "orterun");
}

/* Runs mpichversion for its line about the device. False if it gives none. */
static bool read_mpich_device(char *mpichversion, char *device, int size)
{
	posix_spawn_file_actions_t actions;
	bool found = false;
	int ends[2], failed;
	pid_t child;
	FILE *in;

	if (pipe2(ends, O_CLOEXEC) || !(in = fdopen(ends[0], "r")) ||
	    posix_spawn_file_actions_init(&actions) ||
	    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO))
		err(EXIT_REFUSED, "cannot run %s", mpichversion);
	failed = posix_spawn(&child, mpichversion, &actions, NULL,
			     (char *[]){ mpichversion, "--device", NULL }, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	while (!found && fgets(device, size, in))
		found = strstr(device, "Device:");
	fclose(in);
	if (!failed)
		waitpid(child, NULL, 0);
	return found;
}

/* An MPICH with the ch3 device ignores our variables, and would run over TCP. */
static void check_mpich(const char *program)
{
	char path[PATH_MAX], tool[PATH_MAX + sizeof("mpichversion")], device[256];

	if (!resolve(program, path) || strcmp(basename(path), "mpiexec.hydra") != 0)
		return;
	snprintf(tool, sizeof(tool), "%.*smpichversion", (int)(basename(path) - path), path);
	if (read_mpich_device(tool, device, sizeof(device)) && !strstr(device, "ofi"))
		errx(EXIT_REFUSED,
		     "this MPICH was built without libfabric, as `%s --device` shows, and tern "
		     "needs "
		     "ch4:ofi. If it only launches another library's program, use --no-check.",
		     tool);
}

static void check_variable(const char *prefix, const char *name, const char *value)
{
	if (environment_conflicts(prefix, name, value))
		errx(EXIT_REFUSED, "the command sets %s to %s, which would take the job off tern",
		     name, value);
}

/* NAME=VALUE, or NAME and then the value. */
static void check_assignment(const char *word, const char *next)
{
	int len = (int)strcspn(word, "=");
	char name[64];

	snprintf(name, sizeof(name), "%.*s", len, word);
	if (word[len] || next)
		check_variable("", name, word[len] ? word + len + 1 : next);
}

static void check_mca(const char *name, const char *value)
{
	if (!strcmp(name, "opal_common_ofi_provider_include"))
		name = "mtl_ofi_provider_include";
	check_variable("OMPI_MCA_", name, value);
	if (IS_ONE_OF(name, "btl", "osc"))
		warnx("with its own %s, the job's one-sided calls may not use tern", name);
}

static void check_option(char *const *words)
{
	const char *option = words[0] + strspn(words[0], "-");

	if (option == words[0])
		return;
	if (IS_ONE_OF(option, "genvnone", "envnone", "genvlist", "envlist"))
		errx(EXIT_REFUSED, "%s would keep tern's variables from the job", words[0]);
	if (!words[1])
		return;
	if (!strcmp(option, "x"))
		check_assignment(words[1], NULL);
	else if (IS_ONE_OF(option, "genv", "env"))
		check_assignment(words[1], words[2]);
	else if (IS_ONE_OF(option, "mca", "gmca", "omca") && words[2])
		check_mca(words[1], words[2]);
}

/* srun's --export=LIST, or --export and then the list. */
static void check_export(char *const *words)
{
	const char *list = NULL;

	if (!strcmp(words[0], "--export"))
		list = words[1];
	else if (!strncmp(words[0], "--export=", strlen("--export=")))
		list = words[0] + strlen("--export=");
	if (!list)
		return;
	for (const char *item = list; *item; item += strspn(item, ",")) {
		size_t len = strcspn(item, ",");

		if (len == strlen("ALL") && !strncasecmp(item, "ALL", len))
			return;
		item += len;
	}
	errx(EXIT_REFUSED, "--export=%s would keep tern's variables from the job", list);
}

/* That list would replace ours, and Open MPI 4 aborts if it finds both. */
static void check_env_list(char *const *words)
{
	if (words[0][0] == '-' && words[1] && !strcmp(words[1], "mca_base_env_list"))
		errx(EXIT_REFUSED,
		     "mca_base_env_list would keep tern's variables from the job. Use "
		     "-x, or export the list as OMPI_MCA_mca_base_env_list.");
}

void launcher_check(char *const *command)
{
	const char *file = basename(command[0]);
	bool open_mpi_4;
	char name[16];

	/* Debian has mpirun.openmpi and the like. */
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(file, "."), file);
	if (!IS_ONE_OF(name, "mpirun", "mpiexec", "orterun", "prterun", "oshrun", "srun"))
		return;
	check_mpich(command[0]);
	open_mpi_4 = launcher_is_open_mpi_4(command[0]);
	while (*++command) {
		if (!strcmp(name, "srun"))
			check_export(command);
		else
			check_option(command);
		if (open_mpi_4)
			check_env_list(command);
	}
}
