#include "api/name.h"

#include <rdma/fi_errno.h>
#include <string.h>

_Static_assert(TERN_ADDR_MAX <= FI_TERN_ADDRESS_MAX, "either form fits a tern_name");

struct tern_name tern_name_of(const struct tern_device *device, bool as_string,
			      const struct tern_addr *addr)
{
	struct tern_name name = { .len = device->name_len };

	if (as_string) {
		tern_device_format(device, addr->bytes, name.bytes, sizeof(name.bytes));
		name.len = strlen(name.bytes) + 1;
	} else {
		memcpy(name.bytes, addr->bytes, name.len);
	}
	return name;
}

int tern_name_parse(const struct tern_device *device, bool as_string, const void *name, size_t len,
		    struct tern_addr *addr)
{
	char text[FI_TERN_ADDRESS_MAX] = "";

	*addr = (struct tern_addr){ 0 };
	if (!name || (!as_string && len < device->name_len))
		return -FI_EINVAL;
	if (!as_string) {
		memcpy(addr->bytes, name, device->name_len);
		return 0;
	}
	len = strnlen(name, tern_min(len, sizeof(text)));
	if (len == sizeof(text))
		return -FI_EINVAL;
	memcpy(text, name, len);
	if (!strstr(text, "://") ||
	    tern_device_resolve(device, text, NULL, FI_SOURCE | FI_NUMERICHOST, NULL, addr))
		return -FI_EINVAL;
	return 0;
}

int tern_name_localise(const struct tern_device *device, bool as_string, const void *name,
		       size_t len, struct tern_addr *addr)
{
	struct tern_addr parsed;

	if (name && !as_string)
		return tern_device_localise(device, name, len, addr);
	if (tern_name_parse(device, as_string, name, len, &parsed))
		return -FI_EINVAL;
	return tern_device_localise(device, parsed.bytes, device->name_len, addr);
}

/* Read as a pointer, the start of any format's name would lie outside the address space. */
struct tern_name_list tern_name_list_of(const void *strings)
{
	return (struct tern_name_list){ strings, !strncmp(strings, "fi_socka", 8) ||
							 !strncmp(strings, "fi_addr_", 8) };
}

const char *tern_name_list_shift(struct tern_name_list *list)
{
	const char *const *pointers = list->next;
	const char *string = list->next;

	if (!list->packed) {
		list->next = pointers + 1;
		return *pointers;
	}
	/* Skip the terminator of the one before, and any padding. */
	for (size_t i = 0; i < FI_TERN_ADDRESS_MAX && !*string; i++)
		string++;
	list->next = string + strlen(string);
	return string;
}
