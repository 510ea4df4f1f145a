/* The parts of tern-run. Each prints its reason and exits when the job must not start. */
#pragma once
#include <stdbool.h>

/* As with env(1), so that a script can tell this from the job's own status. */
#define EXIT_REFUSED 125

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* environment.c: the variables that put a job on tern. */

/* Sets a variable, and remembers it for printing. */
void environment_set(const char *name, const char *value);

/* Sets all that any launcher needs. Call it after setting the last FI_TERN_* variable. */
void environment_select_tern(bool open_mpi_4);

/* Whether giving the variable PREFIXNAME this value would take the job off tern. */
bool environment_conflicts(const char *prefix, const char *name, const char *value);

/* Prints what was set, and then the command, for a POSIX shell. */
void environment_print(char *const *command);

/* provider.c: tern on this host. */

/* FI_PROVIDER_PATH with tern's folder first. The caller frees it. */
char *provider_search_path(void);

/* Opens an endpoint as the job would, and says if its interface is not the best. */
void provider_check(void);

/* key.c: a key for one job. */

/* Makes its file in the folder, or with NULL in $HOME, and sets the variables. Exit removes it. */
void key_make(const char *folder);

/* Returns in a child, which must not call exit. The parent passes on signals, and ends as it does.
 */
void key_guard_job(void);

/* launcher.c: the command. */

bool launcher_is_open_mpi_4(const char *program);

/* Refuses a launcher, or arguments of it, that would not run the job on tern. */
void launcher_check(char *const *command);
