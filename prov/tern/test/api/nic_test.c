#include "api/nic.h"

#include "fixture.h"

static struct fi_info *entry(const char *domain, const char *fabric, enum fi_bus_type bus,
			     struct fi_info *next)
{
	struct fi_info *info = fi_allocinfo();

	cr_assert(info);
	info->domain_attr->name = strdup(domain);
	info->fabric_attr->name = strdup(fabric);
	info->nic = tern_nic_fid_new(&(struct tern_nic){ .bus.bus_type = bus });
	info->next = next;
	return info;
}

/* Frees the entries. */
static const char *with_nics(struct fi_info *entries)
{
	static char marks[8];
	size_t count = 0;

	tern_nic_drop_on_other_networks(entries);
	for (const struct fi_info *info = entries; info; info = info->next)
		marks[count++] = info->nic ? 'y' : 'n';
	marks[count] = '\0';
	fi_freeinfo(entries);
	return marks;
}

Test(nic, only_entries_as_good_as_the_first_keep_theirs)
{
	struct fi_info *entries = entry("eth0", "10.2.0.0/16", FI_BUS_PCI, NULL);

	entries = entry("eth2", "10.1.0.0/16", FI_BUS_PCI, entries);
	entries = entry("eth1", "fd00::/64", FI_BUS_PCI, entries);
	cr_assert_str_eq(with_nics(entry("eth1", "10.1.0.0/16", FI_BUS_PCI, entries)), "yyyn");

	entries = entry("eth0", "10.1.0.0/16", FI_BUS_PCI, NULL);
	cr_assert_str_eq(with_nics(entry("bond0", "10.1.0.0/16", FI_BUS_UNKNOWN, entries)), "yn");
}
