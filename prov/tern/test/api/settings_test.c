#include <stdio.h>

#include "api/settings.h"
#include "fixture.h"
#include "ops/limits.h"
#include "util/log.h"

/* For the copy of settings.c that is linked into this program. */
struct fi_provider tern_provider = { .name = "tern" };

static void define(void)
{
	fixture_prepare();
	/* libfabric starts at its first call, and drops what was defined before. */
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
	tern_settings_define();
}

TestSuite(settings, .init = define, .fini = fixture_close);

Test(settings, defaults_are_the_documented_ones)
{
	struct tern_settings settings;

	setenv("FI_TERN_LINGER", "  ", 1);
	cr_assert_ok(tern_settings_load(&settings));
	cr_assert(settings.link.choice == TERN_LINK_ANY && settings.link.offload);
	cr_assert_str_eq(settings.link.core_provider, "udp");
	cr_assert_eq(settings.link.socket_buffer_bytes, 4 << 20);
	cr_assert(settings.link.gid_index == -1 && settings.link.pkey == -1);
	cr_assert_eq(settings.peer_timeout_ns, 60 * TERN_SECOND);
	cr_assert_eq(settings.idle_timeout_ns, 600 * TERN_SECOND);
	cr_assert_eq(settings.linger_ns, 5 * TERN_SECOND);
	cr_assert_eq(settings.unexpected_limit_bytes, TERN_UNEXPECTED_DEFAULT);
	cr_assert(settings.progress_thread && settings.stats_format == TERN_STATS_NONE);
}

Test(settings, case_spaces_and_units_are_understood)
{
	struct tern_settings settings;

	setenv("FI_TERN_LINK", "UDP ", 1);
	setenv("FI_TERN_UNEXPECTED_LIMIT", "64m", 1);
	setenv("FI_TERN_PEER_TIMEOUT", "2s", 1);
	setenv("FI_TERN_PORT_RANGE", "7000-7009", 1);
	setenv("FI_TERN_PKEY", "0x8001", 1);
	setenv("FI_TERN_FAULTS", "dup=50%,seed=3", 1);
	setenv("FI_TERN_STATS", " JSON : /Some/File:%p ", 1);
	cr_assert_ok(tern_settings_load(&settings));
	cr_assert_eq(settings.link.choice, TERN_LINK_UDP);
	cr_assert_eq(settings.unexpected_limit_bytes, 64 << 20);
	cr_assert_eq(settings.peer_timeout_ns, 2 * TERN_SECOND);
	cr_assert(settings.link.port_min == 7000 && settings.link.port_max == 7009);
	cr_assert_eq(settings.link.pkey, 0x8001);
	cr_assert(settings.link.faults.dup == 0.5 && settings.link.faults.seed == 3);
	cr_assert_eq(settings.stats_format, TERN_STATS_JSON);
	cr_assert_str_eq(settings.stats_path, "/Some/File:%p");
}

Test(settings, a_bad_one_hides_the_provider_and_is_named)
{
	static const char *const bad[][2] = {
		{ "FI_TERN_LINK", "tcp" },
		{ "FI_TERN_PORT_RANGE", "9-1" },
		{ "FI_TERN_DSCP", "64" },
		{ "FI_TERN_PATHS", "0" },
		{ "FI_TERN_KEEPALIVE", "10" },
		{ "FI_TERN_SOCKET_BUFFER", "0" },
		{ "FI_TERN_OFFLOAD", "maybe" },
		{ "FI_TERN_GID_INDEX", "-1" },
		{ "FI_TERN_PKEY", "0x10000" },
		{ "FI_TERN_TRAFFIC_CLASS", "256" },
		{ "FI_TERN_SHM", "2" },
		{ "FI_TERN_SINGLE_COPY", "sometimes" },
		{ "FI_TERN_ENCRYPT", "yes please" },
		{ "FI_TERN_FAULTS", "drop=5" },
		{ "FI_TERN_PEER_TIMEOUT", "2 days" },
		{ "FI_TERN_IDLE_TIMEOUT", "x" },
		{ "FI_TERN_LINGER", "-1" },
		{ "FI_TERN_UNEXPECTED_LIMIT", "lots" },
		{ "FI_TERN_PROGRESS_THREAD", "2" },
		{ "FI_TERN_STATS", "xml" },
	};

	for (size_t i = 0; i < TERN_COUNT_OF(bad); i++) {
		setenv(bad[i][0], bad[i][1], 1);
		cr_assert_ret(fixture_getinfo(NULL, NULL, 0), -FI_ENODATA);
		cr_assert(logged(bad[i][0]), "%s", bad[i][0]);
		unsetenv(bad[i][0]);
	}
	cr_assert_ok(fixture_getinfo(NULL, NULL, 0));
}

Test(settings, a_key_file_that_is_missing_or_empty_is_refused)
{
	static const char *const paths[] = { "/nonexistent/key", "/dev/null", "/dev/zero", "/" };
	struct fid_domain *domain;

	fixture_open();
	for (size_t i = 0; i < TERN_COUNT_OF(paths); i++) {
		setenv("FI_TERN_AUTH_KEY_FILE", paths[i], 1);
		cr_assert_ret(fi_domain(fix.fabric, fix.info, &domain, NULL), -FI_EINVAL);
		cr_assert(logged("FI_TERN_AUTH_KEY_FILE"), "%s", paths[i]);
	}
}

static bool is_listed(const struct fi_param *params, int count, const char *name)
{
	for (int i = 0; i < count; i++)
		if (!strcmp(params[i].name, name))
			return true;
	return false;
}

/* fi_info -g TERN prints what fi_getparams gives. */
Test(manual, lists_the_settings_that_libfabric_does, .init = fixture_prepare, .fini = fixture_close)
{
	FILE *manual = fopen(TERN_MANUAL, "r");
	int count, ours = 0, documented = 0;
	struct fi_param *params;
	char line[256], name[64];

	cr_assert(manual);
	cr_assert_ok(fi_getparams(&params, &count));
	for (int i = 0; i < count; i++)
		ours += !strncmp(params[i].name, "FI_TERN_", strlen("FI_TERN_"));
	/* Each setting is the term of a definition: a line with nothing but its name. */
	while (fgets(line, sizeof(line), manual)) {
		if (sscanf(line, "`%63[A-Z_]", name) != 1 || !strstr(name, "FI_TERN_") ||
		    strlen(line) != strlen(name) + strlen("``\n"))
			continue;
		cr_expect(is_listed(params, count, name), "%s is only in the manual", name);
		documented++;
	}
	cr_assert_gt(ours, 0);
	cr_assert_eq(documented, ours, "the manual has %d settings of %d", documented, ours);
	fi_freeparams(params);
	fclose(manual);
}
