/* The FI_TERN_* settings. */
#pragma once
#include <limits.h>

#include "link/device.h"
#include "local/local.h"

#define TERN_DSCP_MAX 63

enum tern_stats_format {
	TERN_STATS_NONE,
	TERN_STATS_TEXT,
	TERN_STATS_JSON,
};

enum tern_encrypt {
	TERN_ENCRYPT_AUTO,
	TERN_ENCRYPT_ON,
	TERN_ENCRYPT_OFF,
};

struct tern_settings {
	struct tern_link_settings link;
	uint64_t peer_timeout_ns, idle_timeout_ns, linger_ns;
	uint64_t keepalive_ns;
	bool keepalive_to_all;
	uint8_t paths;
	uint64_t unexpected_limit_bytes;
	uint32_t lanes;
	uint8_t dscp;
	bool progress_thread;
	bool shm;
	enum tern_single_copy single_copy;
	enum tern_encrypt encrypt;
	bool monitor; /* answer tern-stat */
	bool quiet;
	enum tern_stats_format stats_format;
	uint64_t stats_interval_ns;   /* 0: only at close */
	char stats_path[PATH_MAX];    /* empty: standard error */
	char auth_key_file[PATH_MAX]; /* empty: none */
	struct {
		const char *name, *text, *help;
	} invalid; /* after a failed load, one of the bad values */
};

/* Makes the settings known to libfabric. Call once, before the first load. */
void tern_settings_define(void);

/* Reads the environment. Unset or blank means the default; a bad value is a logged -FI_EINVAL. */
int tern_settings_load(struct tern_settings *settings);

/* The name of each setting, without FI_TERN_. NULL past the last. */
const char *tern_settings_name(size_t index);
