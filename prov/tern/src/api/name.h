/* Endpoints' names as an application sees them: in the device's format, or as FI_ADDR_STR. */
#pragma once
#include <rdma/fi_ext_tern.h>

#include "link/device.h"

struct tern_name {
	size_t len; /* a string's includes its terminator */
	char bytes[FI_TERN_ADDRESS_MAX];
};

struct tern_name tern_name_of(const struct tern_device *device, bool as_string,
			      const struct tern_addr *addr);

/*
 * Gives the device's form of a name of up to len bytes, which is not yet checked or canonical. A
 * string must have a numeric host. -FI_EINVAL, not logged, if it is in no format of the device's.
 */
int tern_name_parse(const struct tern_device *device, bool as_string, const void *name, size_t len,
		    struct tern_addr *addr);

/* tern_device_localise for a name in either form. */
int tern_name_localise(const struct tern_device *device, bool as_string, const void *name,
		       size_t len, struct tern_addr *addr);

/*
 * Takes the first string, which may be NULL, off a list for fi_av_insert. fi_av(3) asks for an
 * array of pointers, but programs written for shm pass the strings themselves, one after another.
 */
struct tern_name_list {
	const void *next;
	bool packed;
};

struct tern_name_list tern_name_list_of(const void *strings);
const char *tern_name_list_shift(struct tern_name_list *list);
