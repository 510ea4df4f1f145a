/*
 * The few lines that tern writes to standard error, for failures that a program would hide: MPI
 * libraries crash or print a bare error code, and libfabric's log is off by default. FI_TERN_QUIET
 * silences them all.
 */
#pragma once
#include "api/settings.h"
#include "channel/cause.h"

/*
 * For when the application learns of an operation that failed with this cause. Does nothing unless
 * the peer is to blame, and writes one line in 10 s at most for the whole process.
 */
void tern_notice_failure(const struct tern_settings *settings, const struct tern_device *device,
			 const struct tern_cause *cause);

/* Names an invalid setting, and the FI_TERN_* variables that are no setting. Once per process. */
void tern_notice_settings(const struct tern_settings *settings);

/* Says that FI_TERN_IFACE, if it is set, has left no device. Once per process. */
void tern_notice_no_device(const struct tern_settings *settings);

#define TERN_NO_KEY_TEXT                                                                           \
	"FI_TERN_ENCRYPT=on needs a job key. Set FI_TERN_AUTH_KEY_FILE, or use tern-run "          \
	"--encrypt."

/* Says that. Once per process. */
void tern_notice_no_key(const struct tern_settings *settings);
