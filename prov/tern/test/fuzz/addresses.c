/* The input's first byte picks an address format. The rest is a name, and a node and a service. */
#include <rdma/fabric.h>

#include "fuzz/fuzz.h"
#include "link/ib_name.h"
#include "link/inet.h"
#include "link/opaque_name.h"
#include "util/log.h"

struct fi_provider tern_provider = { .name = "tern" };

static const struct format {
	const struct tern_name_ops *names;
	uint32_t addr_format, name_len;
} formats[] = {
	{ &tern_inet_names, FI_SOCKADDR_IN, sizeof(struct sockaddr_in) },
	{ &tern_inet_names, FI_SOCKADDR_IN6, sizeof(struct sockaddr_in6) },
	{ &tern_ib_names, FI_ADDR_IB_UD, sizeof(union tern_ib_name) },
	{ &tern_opaque_names, FI_FORMAT_UNSPEC, 12 },
};

/* A valid name survives being imported again, and being written as text and read back. */
static void check_name(const struct tern_name_ops *names, const struct tern_device *device,
		       const void *name, size_t len)
{
	struct tern_addr addr, again;
	char text[TERN_DEVICE_NAME_MAX];

	names->localise(device, name, len, &addr);
	if (names->import(device, name, len, &addr))
		return;
	assert(!names->import(device, &addr, device->name_len, &again));
	assert(!memcmp(&addr, &again, sizeof(addr)));
	assert(names->format(device, &addr, text, sizeof(text)) < (int)sizeof(text));
	assert(!names->resolve(device, text, NULL, FI_NUMERICHOST, NULL, &again));
	assert(!memcmp(&addr, &again, sizeof(addr)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	const struct format *format = &formats[data[0] % TERN_COUNT_OF(formats)];
	struct tern_device device = { .addr_format = format->addr_format,
				      .name_len = format->name_len };
	/* Always numeric: no input may reach a name server. */
	uint64_t flags = FI_NUMERICHOST | (data[0] & 0x80 ? FI_SOURCE : 0);
	char *node = fuzz_text(data + 1, size - 1);
	size_t used = 2 + strlen(node);
	char *service = used < size ? fuzz_text(data + used, size - used) : NULL;
	struct tern_addr addr;

	check_name(format->names, &device, data + 1, size - 1);
	if (!format->names->resolve(&device, *node ? node : NULL, service, flags, NULL, &addr))
		check_name(format->names, &device, &addr, device.name_len);
	free(service);
	free(node);
	return 0;
}
