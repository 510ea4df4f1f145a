/* tern-run: starts a command with its MPI, OpenSHMEM or libfabric on tern. See tern-run(1). */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "run.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static const char usage[] =
	"Usage: tern-run [OPTION]... COMMAND [ARGUMENT]...\n"
	"Runs an MPI or OpenSHMEM launcher, or a libfabric program, on tern, and passes every\n"
	"FI_* variable to all hosts:  tern-run -i 'data*' mpirun -n 64 ./program\n"
	"\n"
	"  -i, --iface LIST  the interfaces to use; sets FI_TERN_IFACE\n"
	"  -e, --encrypt[=FOLDER]\n"
	"                    encrypt with a fresh key, kept for the job in a folder that all\n"
	"                    hosts share (default: $HOME)\n"
	"  -p, --print       print the variables and the command for a shell, and run nothing\n"
	"      --no-check    start the command even if tern does not work on this host\n"
	"  -h, --help        print this help\n"
	"  -V, --version     print the version\n";

struct options {
	bool print, unchecked, encrypt;
	const char *key_folder;
};

/* An option that stands for a setting just sets its variable. Returns the command. */
static char **parse_options(int argc, char **argv, struct options *options)
{
	enum {
		OPTION_NO_CHECK = 256
	};
	static const struct option table[] = {
		{ "iface", required_argument, NULL, 'i' },
		{ "encrypt", optional_argument, NULL, 'e' },
		{ "print", no_argument, NULL, 'p' },
		{ "dry-run", no_argument, NULL, 'p' },
		{ "no-check", no_argument, NULL, OPTION_NO_CHECK },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	int option;

	/* With the +, the first word that is no option ends ours. */
	while ((option = getopt_long(argc, argv, "+i:ephV", table, NULL)) != -1) {
		switch (option) {
		case 'i':
			environment_set("FI_TERN_IFACE", optarg);
			break;
		case 'e':
			options->encrypt = true;
			options->key_folder = optarg;
			break;
		case 'p':
			options->print = true;
			break;
		case OPTION_NO_CHECK:
			options->unchecked = true;
			break;
		case 'h':
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		case 'V':
			puts("tern-run " TERN_VERSION);
			exit(EXIT_SUCCESS);
		default:
			errx(EXIT_REFUSED, "the launcher's options go after its name; see --help");
		}
	}
	return argv + optind;
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	char **command = parse_options(argc, argv, &options);
	int status;

	if (!*command && !options.print) {
		fputs(usage, stderr);
		return EXIT_REFUSED;
	}
	if (options.encrypt && options.print)
		errx(EXIT_REFUSED, "--encrypt must run the job, to remove its key afterwards");
	if (options.encrypt)
		key_make(options.key_folder);
	environment_select_tern(*command && launcher_is_open_mpi_4(*command));
	if (*command && !options.unchecked)
		launcher_check(command);
	if (options.print) {
		environment_print(command);
		return EXIT_SUCCESS;
	}
	if (!options.unchecked)
		provider_check();
	if (options.encrypt)
		key_guard_job();
	execvp(*command, command);
	status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	warn("cannot run %s", *command);
	_exit(status);
}
