/*
 * Every launcher and MPI is configured through the environment, and ignores the others' variables.
 * So all of them are set, the command line stays as it is, and a script or oshrun may stand
 * between.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "run.h"

#define MAX_CHANGES 32

struct variable {
	const char *name, *value;
};

/* Each names a single choice, so that a library fails when it cannot have it. */
static const struct variable choices[] = {
	{ "FI_PROVIDER", "tern" },	   { "OMPI_MCA_pml", "cm" },
	{ "OMPI_MCA_mtl", "ofi" },	   { "OMPI_MCA_mtl_ofi_provider_include", "tern" },
	{ "MPIR_CVAR_CH4_NETMOD", "ofi" }, { "I_MPI_OFI_PROVIDER", "tern" },
	{ "SHMEM_OFI_PROVIDER", "tern" },
};

/* Passing on the whole environment is the default of these launchers, which a site may change. */
static const struct variable restored_defaults[] = {
	{ "HYDRA_ENV", "all" },
	{ "I_MPI_HYDRA_ENV", "all" },
	{ "SLURM_EXPORT_ENV", "ALL" },
};

static const char *changed[MAX_CHANGES];
static size_t change_count;

void environment_set(const char *name, const char *value)
{
	size_t index = 0;

	while (index < change_count && strcmp(changed[index], name) != 0)
		index++;
	if (index == MAX_CHANGES || setenv(name, value, true))
		errx(EXIT_REFUSED, "cannot set %s", name);
	changed[index] = name;
	change_count += index == change_count;
}

/*
 * One-sided calls do not go through the pml. Open MPI 5 sends them through btl/ofi. In Open MPI 4
 * that ends in an access error, so osc/pt2pt makes messages of them.
 */
static void route_one_sided_calls(bool open_mpi_4)
{
	if (open_mpi_4) {
		environment_set("OMPI_MCA_btl", "self");
		environment_set("OMPI_MCA_osc", "pt2pt,sm");
		return;
	}
	/* These suit both versions: a list of exclusions may name what a version lacks. */
	environment_set("OMPI_MCA_btl", "^tcp,openib,uct,ugni,usnic,portals4");
	environment_set("OMPI_MCA_osc", "^ucx,portals4");
	environment_set("OMPI_MCA_osc_rdma_priority", "0");
}

/* Adds the names of libfabric's variables to a list of what Open MPI passes to other hosts. */
static void list_libfabric_variables(const char *list, const char *delimiter)
{
	const char *earlier = getenv(list);
	const char *name_characters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
	char *names = NULL;
	size_t size;
	FILE *out = open_memstream(&names, &size);

	if (!out)
		err(EXIT_REFUSED, "cannot set %s", list);
	fputs(earlier ? earlier : "", out);
	for (char **variable = environ; *variable; variable++) {
		int len = (int)strspn(*variable, name_characters);

		if (!strncmp(*variable, "FI_", strlen("FI_")) && (*variable)[len] == '=')
			fprintf(out, "%s%.*s", ftell(out) ? delimiter : "", len, *variable);
	}
	if (fclose(out))
		err(EXIT_REFUSED, "cannot set %s", list);
	environment_set(list, names);
	free(names);
}

static void pass_to_other_hosts(void)
{
	const char *delimiter = getenv("OMPI_MCA_mca_base_env_list_delimiter");

	/*
	 * Open MPI 4 refuses -x beside mca_base_env_list. It accepts it beside the list that it
	 * makes of a --tune file, and only one of the two lists may be set.
	 */
	if (getenv("OMPI_MCA_mca_base_env_list"))
		list_libfabric_variables("OMPI_MCA_mca_base_env_list", delimiter ? delimiter : ";");
	else
		list_libfabric_variables("OMPI_MCA_mca_base_env_list_internal", ";");
	environment_set("PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,OPAL_*,FI_*");
	for (size_t i = 0; i < COUNT_OF(restored_defaults); i++)
		if (getenv(restored_defaults[i].name))
			environment_set(restored_defaults[i].name, restored_defaults[i].value);
}

void environment_select_tern(bool open_mpi_4)
{
	const char *fabrics = getenv("I_MPI_FABRICS");
	char *path = provider_search_path();

	environment_set("FI_PROVIDER_PATH", path);
	free(path);
	for (size_t i = 0; i < COUNT_OF(choices); i++)
		environment_set(choices[i].name, choices[i].value);
	route_one_sided_calls(open_mpi_4);
	/* These two would take collectives over UCX. */
	if (!getenv("OMPI_MCA_coll"))
		environment_set("OMPI_MCA_coll", "^hcoll,ucc");
	if (!fabrics || strcmp(fabrics, "ofi") != 0)
		environment_set("I_MPI_FABRICS", "shm:ofi");
	pass_to_other_hosts();
}

bool environment_conflicts(const char *prefix, const char *name, const char *value)
{
	size_t len = strlen(prefix);

	for (size_t i = 0; i < COUNT_OF(choices); i++)
		if (!strncmp(choices[i].name, prefix, len) && !strcmp(choices[i].name + len, name))
			return strcmp(choices[i].value, value) != 0;
	return false;
}

static void print_quoted(const char *word)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+/.,:@%";

	if (*word && !word[strspn(word, plain)]) {
		fputs(word, stdout);
		return;
	}
	putchar('\'');
	for (; *word; word++) {
		if (*word == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*word);
	}
	putchar('\'');
}

void environment_print(char *const *command)
{
	for (size_t i = 0; i < change_count; i++) {
		const char *value = getenv(changed[i]);

		printf("export %s=", changed[i]);
		print_quoted(value ? value : "");
		putchar('\n');
	}
	for (; *command; command++) {
		print_quoted(*command);
		putchar(command[1] ? ' ' : '\n');
	}
	if (fflush(stdout))
		err(EXIT_REFUSED, "cannot print");
}
