#include "api/registry.h"

#include <pthread.h>
#include <string.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct tern_list fabrics = { &fabrics, &fabrics }, domains = { &domains, &domains };

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

/* A child may not use its parent's objects. */
static void forget_all_and_unlock(void)
{
	while (!tern_list_empty(&fabrics))
		tern_list_shift(&fabrics);
	while (!tern_list_empty(&domains))
		tern_list_shift(&domains);
	unlock();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(lock, unlock, forget_all_and_unlock);
}

void tern_registry_add_fabric(struct tern_fabric *fabric)
{
	lock();
	tern_list_append(&fabrics, &fabric->registered);
	unlock();
}

void tern_registry_add_domain(struct tern_domain *domain)
{
	lock();
	tern_list_append(&domains, &domain->registered);
	unlock();
}

void tern_registry_remove(struct tern_list *registered)
{
	lock();
	tern_list_remove(registered);
	unlock();
}

static struct fid_fabric *find_fabric(const struct tern_device *device,
				      const struct fid_fabric *wanted)
{
	tern_list_for_each(link, &fabrics) {
		struct tern_fabric *open = tern_container_of(link, struct tern_fabric, registered);

		if ((!wanted || wanted == &open->fid) && !strcmp(open->name, device->fabric_name))
			return &open->fid;
	}
	return NULL;
}

static struct fid_domain *find_domain(const struct tern_device *device,
				      const struct fid_domain *wanted,
				      const struct fid_fabric *fabric)
{
	tern_list_for_each(link, &domains) {
		struct tern_domain *open = tern_container_of(link, struct tern_domain, registered);

		if ((wanted ? wanted == &open->fid : !fabric || fabric == &open->fabric->fid) &&
		    !strcmp(open->device.domain_name, device->domain_name) &&
		    !memcmp(&open->device.addr, &device->addr, sizeof(device->addr)))
			return &open->fid;
	}
	return NULL;
}

void tern_registry_drop_closed(struct fid_fabric **fabric, struct fid_domain **domain)
{
	bool fabric_open = false, domain_open = false;

	lock();
	tern_list_for_each(link, &fabrics)
		fabric_open |=
			*fabric == &tern_container_of(link, struct tern_fabric, registered)->fid;
	tern_list_for_each(link, &domains)
		domain_open |=
			*domain == &tern_container_of(link, struct tern_domain, registered)->fid;
	unlock();
	if (!fabric_open)
		*fabric = NULL;
	if (!domain_open)
		*domain = NULL;
}

bool tern_registry_find(const struct tern_device *device, struct fid_fabric **fabric,
			struct fid_domain **domain)
{
	const struct fid_fabric *wanted_fabric = *fabric;
	const struct fid_domain *wanted_domain = *domain;

	lock();
	*fabric = find_fabric(device, wanted_fabric);
	*domain = find_domain(device, wanted_domain, wanted_fabric);
	unlock();
	return (!wanted_fabric || *fabric) && (!wanted_domain || *domain);
}
