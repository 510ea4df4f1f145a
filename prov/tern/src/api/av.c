#include "api/av.h"

#include <inttypes.h>
#include <stdio.h>

#include "api/av_set.h"
#include "api/eq.h"
#include "api/name_range.h"
#include "util/compat.h"

TERN_UNSUPPORTED(int, av_insert_auth_key, struct fid_av *av, const void *key, size_t key_size,
		 fi_addr_t *index, uint64_t flags)
TERN_UNSUPPORTED(int, av_lookup_auth_key, struct fid_av *av, fi_addr_t index, void *key,
		 size_t *key_size)

/* An index takes the other half of an fi_addr_t. */
#define CONTEXT_BITS_MAX 32

/* Addresses for each taking of the domain's lock: a few microseconds of work. */
#define BATCH 64

/* One insert call of any form. */
struct insertion {
	struct tern_av *av;
	/* Gives the call's i-th address; 0 or -FI_E*. */
	int (*address)(const struct insertion *insertion, size_t i, struct tern_addr *addr);
	const uint8_t *names;
	struct tern_name_list *strings;
	const char *node, *service;
	size_t services;
	size_t count;
	fi_addr_t *indices;
	uint64_t flags;
	void *context;
};

static int listed_address(const struct insertion *insertion, size_t i, struct tern_addr *addr)
{
	const struct tern_device *device = &insertion->av->domain->device;

	return tern_device_import(device, insertion->names + i * device->name_len, device->name_len,
				  addr);
}

static int listed_string(const struct insertion *insertion, size_t i, struct tern_addr *addr)
{
	const struct tern_device *device = &insertion->av->domain->device;
	struct tern_addr parsed;

	if (tern_name_parse(device, true, tern_name_list_shift(insertion->strings), SIZE_MAX,
			    &parsed))
		return -FI_EINVAL;
	return tern_device_import(device, parsed.bytes, device->name_len, addr);
}

static int resolved_address(const struct insertion *insertion, size_t i, struct tern_addr *addr)
{
	const struct tern_device *device = &insertion->av->domain->device;
	const char *node = insertion->node, *service = insertion->service;
	char next_node[TERN_NAME_RANGE_MAX], next_service[TERN_NAME_RANGE_MAX];
	struct tern_addr resolved;

	if (i >= insertion->services) {
		if (!tern_name_range_nth_node(node, i / insertion->services, next_node))
			return -FI_EINVAL;
		node = next_node;
	}
	if (i % insertion->services) {
		if (!tern_name_range_nth(service, i % insertion->services, next_service))
			return -FI_EINVAL;
		service = next_service;
	}
	if (tern_device_resolve(device, node, service, 0, NULL, &resolved))
		return -FI_EADDRNOTAVAIL;
	return tern_device_import(device, resolved.bytes, device->name_len, addr);
}

/* Needs the domain's lock. */
static int add(struct tern_av *av, const struct tern_addr *addr, const fi_addr_t *user_id,
	       fi_addr_t *index)
{
	*index = tern_addr_table_insert(&av->table, addr);
	if (*index != FI_ADDR_NOTAVAIL && user_id &&
	    !tern_user_ids_set(&av->user_ids, *index, *user_id)) {
		tern_addr_table_remove(&av->table, *index);
		*index = FI_ADDR_NOTAVAIL;
	}
	return *index == FI_ADDR_NOTAVAIL ? -FI_ENOMEM : 0;
}

/* A named table has a lock of its own, and may wait for another process. */
static void begin_batch(struct tern_av *av)
{
	if (av->shared)
		return;
	tern_lock_yield_to_waiters(&tern_domain_first_lane(av->domain)->lock);
	tern_domain_lock(av->domain);
}

static void end_batch(struct tern_av *av)
{
	if (!av->shared)
		tern_domain_unlock(av->domain);
}

/* Inserts the addresses from first on, and gives 0 or -FI_E* for each. */
static void insert_batch(const struct insertion *insertion, size_t first, int results[BATCH])
{
	size_t count = tern_min(insertion->count - first, BATCH);
	struct tern_av *av = insertion->av;
	struct tern_addr addrs[BATCH];

	/* Before locking, so that a slow name server stalls no other thread. */
	for (size_t i = 0; i < count; i++)
		results[i] = insertion->address(insertion, first + i, &addrs[i]);
	begin_batch(av);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t *place = insertion->indices ? &insertion->indices[first + i] : NULL;
		fi_addr_t index = FI_ADDR_NOTAVAIL;

		if (!results[i] && av->shared)
			results[i] = tern_shared_table_insert(av->shared, &addrs[i], &index);
		else if (!results[i])
			results[i] = add(av, &addrs[i],
					 insertion->flags & FI_AV_USER_ID ? place : NULL, &index);
		if (place)
			*place = index;
	}
	end_batch(av);
}

static int read_only(void)
{
	return TERN_FAIL(FI_EACCES, FI_LOG_AV, "the address vector was opened with FI_READ\n");
}

/* Sets *eq to the queue that gets the events of the insertion, or to NULL. */
static int check_insertion(const struct insertion *insertion, struct tern_eq **eq)
{
	struct tern_av *av = insertion->av;
	uint64_t allowed = FI_MORE | (av->user_ids.required || av->shared ? 0 : FI_AV_USER_ID);

	*eq = NULL;
	if (av->shared && !av->shared->writable)
		return read_only();
	if (insertion->count > INT_MAX)
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV, "too many addresses for one call\n");
	if (insertion->flags & FI_SYNC_ERR && !insertion->context)
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV,
				 "FI_SYNC_ERR needs an array as the context\n");
	if (insertion->flags & FI_AV_USER_ID && insertion->count && !insertion->indices)
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV, "FI_AV_USER_ID needs the ids in fi_addr\n");
	if (!av->asynchronous)
		return tern_check_flags("fi_av_insert", insertion->flags, allowed | FI_SYNC_ERR);

	tern_domain_lock(av->domain);
	*eq = av->eq ? av->eq : av->domain->eq;
	tern_domain_unlock(av->domain);
	if (!*eq)
		return TERN_FAIL(FI_ENOEQ, FI_LOG_AV,
				 "an FI_EVENT address vector needs an event queue\n");
	return tern_check_flags("fi_av_insert with FI_EVENT", insertion->flags, allowed);
}

static int insert_all(const struct insertion *insertion)
{
	struct fi_eq_entry event = { .fid = &insertion->av->fid.fid,
				     .context = insertion->context };
	int results[BATCH] = { 0 };
	size_t inserted = 0;
	struct tern_eq *eq;
	int ret = check_insertion(insertion, &eq);

	if (ret)
		return ret;
	for (size_t i = 0; i < insertion->count; i++) {
		int err;

		if (i % BATCH == 0)
			insert_batch(insertion, i, results);
		err = -results[i % BATCH];
		if (insertion->flags & FI_SYNC_ERR)
			((int *)insertion->context)[i] = err;
		if (!err) {
			inserted++;
			continue;
		}
		if (inserted == i)
			TERN_WARN(FI_LOG_AV, "address %zu of %zu is the first not inserted: %s\n",
				  i, insertion->count, fi_strerror(err));
		event.data = i;
		if (eq && tern_eq_add_event(eq, FI_AV_COMPLETE, &event, err))
			ret = -FI_ENOMEM;
	}
	if (!eq)
		return (int)inserted;
	event.data = inserted;
	return ret ? ret : tern_eq_add_event(eq, FI_AV_COMPLETE, &event, 0);
}

static int av_insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *indices,
		     uint64_t flags, void *context)
{
	struct tern_av *av = tern_av_of(&fid->fid);
	struct tern_name_list strings = { 0 };

	if (count && !names)
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV, "fi_av_insert: the addresses are NULL\n");
	if (count && av->domain->string_names)
		strings = tern_name_list_of(names);
	return insert_all(&(struct insertion){
		.av = av,
		.address = av->domain->string_names ? listed_string : listed_address,
		.names = names,
		.strings = &strings,
		.count = count,
		.indices = indices,
		.flags = flags,
		.context = context,
	});
}

static int av_insertsym(struct fid_av *fid, const char *node, size_t nodes, const char *service,
			size_t services, fi_addr_t *indices, uint64_t flags, void *context)
{
	char unused[TERN_NAME_RANGE_MAX];
	size_t count;

	if (!node && !service)
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV, "an address needs a node or a service\n");
	if ((nodes > 1 && !tern_name_range_nth_node(node, 1, unused)) ||
	    (services > 1 && !tern_name_range_nth(service, 1, unused)))
		return TERN_FAIL(
			FI_EINVAL, FI_LOG_AV,
			"fi_av_insertsym: a range must start at a name that ends in a number\n");
	return insert_all(&(struct insertion){
		.av = tern_av_of(&fid->fid),
		.address = resolved_address,
		.node = node,
		.service = service,
		.services = services,
		.count = __builtin_mul_overflow(nodes, services, &count) ? SIZE_MAX : count,
		.indices = indices,
		.flags = flags,
		.context = context,
	});
}

static int av_insertsvc(struct fid_av *fid, const char *node, const char *service, fi_addr_t *index,
			uint64_t flags, void *context)
{
	return av_insertsym(fid, node, 1, service, 1, index, flags, context);
}

static int unknown_index(fi_addr_t index)
{
	return TERN_FAIL(FI_EINVAL, FI_LOG_AV, "the address vector has no address %" PRIu64 "\n",
			 index);
}

static int remove_one(struct tern_av *av, fi_addr_t index)
{
	if (av->shared)
		return tern_shared_table_remove(av->shared, index);
	tern_user_ids_clear(&av->user_ids, index);
	return tern_addr_table_remove(&av->table, index) ? 0 : -FI_EINVAL;
}

static int av_remove(struct fid_av *fid, fi_addr_t *indices, size_t count, uint64_t flags)
{
	struct tern_av *av = tern_av_of(&fid->fid);
	int ret = tern_check_flags("fi_av_remove", flags, 0);

	if (ret)
		return ret;
	if (count && !indices)
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV, "fi_av_remove: the addresses are NULL\n");
	if (av->shared && !av->shared->writable)
		return read_only();
	tern_domain_lock(av->domain);
	/* The program may be about to exit, while peers still wait for its delayed acks. */
	for (uint32_t i = 0; i < av->domain->lanes.count; i++)
		tern_poller_send_acks(&av->domain->lanes.all[i]->poller);
	tern_domain_unlock(av->domain);
	for (size_t first = 0; first < count; first += BATCH) {
		begin_batch(av);
		for (size_t i = first; i < tern_min(first + BATCH, count); i++) {
			int err = remove_one(av, indices[i]);

			if (err && !ret)
				ret = err == -FI_EINVAL ? unknown_index(indices[i]) : err;
		}
		end_batch(av);
	}
	return ret;
}

static int av_set_user_id(struct fid_av *fid, fi_addr_t index, fi_addr_t id, uint64_t flags)
{
	struct tern_av *av = tern_av_of(&fid->fid);
	struct tern_addr addr;
	int ret = tern_check_flags("fi_av_set_user_id", flags, 0);

	if (ret)
		return ret;
	if (!av->user_ids.required)
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV,
				 "fi_av_set_user_id needs an address vector with FI_AV_USER_ID\n");
	tern_domain_lock(av->domain);
	if (!av->directory->lookup(av->directory, index, &addr))
		ret = unknown_index(index);
	else if (!tern_user_ids_set(&av->user_ids, index, id))
		ret = -FI_ENOMEM;
	tern_domain_unlock(av->domain);
	return ret;
}

static int av_lookup(struct fid_av *fid, fi_addr_t index, void *name, size_t *len)
{
	struct tern_av *av = tern_av_of(&fid->fid);
	struct tern_addr addr;
	struct tern_lock *lock = &tern_domain_first_lane(av->domain)->lock;
	struct tern_name stored;
	bool found;

	if (!len || (*len && !name))
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV, "fi_av_lookup: an argument is NULL\n");
	tern_lock_take(lock);
	found = av->directory->lookup(av->directory, tern_directory_index(av->directory, index),
				      &addr);
	tern_lock_release(lock);
	if (!found)
		return unknown_index(index);
	stored = tern_domain_name_of(av->domain, &addr);
	if (*len)
		memcpy(name, stored.bytes, tern_min(*len, stored.len));
	*len = stored.len;
	return 0;
}

static const char *av_straddr(struct fid_av *fid, const void *name, char *buf, size_t *len)
{
	const struct tern_domain *domain = tern_av_of(&fid->fid)->domain;
	size_t room;

	if (!name || !len) {
		TERN_WARN(FI_LOG_AV, "fi_av_straddr: an argument is NULL\n");
		return NULL;
	}
	room = buf ? *len : 0;
	*len = 1 + (domain->string_names ? snprintf(buf, room, "%s", (const char *)name)
					 : tern_device_format(&domain->device, name, buf, room));
	return buf;
}

static int av_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct tern_av *av = tern_av_of(fid);
	int ret = tern_check_flags("fi_av_bind", flags, 0);

	if (ret)
		return ret;
	tern_domain_lock(av->domain);
	ret = tern_eq_bind(&av->eq, other);
	tern_domain_unlock(av->domain);
	return ret;
}

static void av_destroy(struct fid *fid)
{
	struct tern_av *av = tern_av_of(fid);

	tern_eq_unbind(&av->eq);
	tern_addr_table_fini(&av->table);
	tern_user_ids_fini(&av->user_ids);
	free(av->map);
	free(av);
}

static int av_close(struct fid *fid)
{
	struct tern_av *av = tern_av_of(fid);
	struct tern_shared_table *shared =
		tern_fabric_inherited(av->domain->fabric) ? NULL : av->shared;
	int ret = tern_domain_close_child(av->domain, fid, &av->users, av_destroy);

	/* This may wait for another process, so not with the domain's lock. */
	if (!ret && shared)
		tern_shared_table_close(shared);
	return ret;
}

static struct fi_ops fid_ops = TERN_FID_OPS(av_close, av_bind, tern_no_control, tern_no_ops_open);

static struct tern_ops_av av_ops = {
	.size = sizeof(av_ops),
	.insert = av_insert,
	.insertsvc = av_insertsvc,
	.insertsym = av_insertsym,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	.av_set = tern_av_set_open,
	.insert_auth_key = no_av_insert_auth_key,
	.lookup_auth_key = no_av_lookup_auth_key,
	.set_user_id = av_set_user_id,
};

/*
 * Indices are the same in every process, whatever map_addr is. Programs written for the sockets
 * provider read from it what the first attr->count inserts gave, so it points to those indices.
 */
static int open_shared(struct tern_av *av, struct fi_av_attr *attr)
{
	size_t count = tern_min(tern_max(attr->count, 1), TERN_SHARED_TABLE_LIMIT);
	int ret;

	if (!attr->map_addr && !(av->map = calloc(count, sizeof(*av->map))))
		return -FI_ENOMEM;
	ret = tern_shared_table_open(&av->domain->device, attr->name, !(attr->flags & FI_READ),
				     attr->count, &av->shared);
	if (ret)
		return ret;
	av->directory = &av->shared->directory;
	if (av->map) {
		for (size_t i = 0; i < count; i++)
			av->map[i] = i;
		attr->map_addr = av->map;
	}
	return 0;
}

int tern_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid,
		 void *context)
{
	struct tern_av *av;
	int ret;

	if (!attr || !fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV, "fi_av_open: an argument is NULL\n");
	if (attr->type > FI_AV_TABLE)
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV, "fi_av_open: no such type\n");
	if (attr->rx_ctx_bits < 0 || attr->rx_ctx_bits > CONTEXT_BITS_MAX)
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV,
				 "fi_av_open: rx_ctx_bits is not from 0 to %d\n", CONTEXT_BITS_MAX);
	ret = tern_check_flags(attr->name ? "fi_av_open with a name" : "fi_av_open with no name",
			       attr->flags,
			       FI_EVENT | FI_SYMMETRIC | (attr->name ? FI_READ : FI_AV_USER_ID));
	if (ret)
		return ret;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->fid = (struct fid_av){ { FI_CLASS_AV, context, &fid_ops }, (void *)&av_ops };
	av->domain = tern_domain_of(domain);
	av->asynchronous = attr->flags & FI_EVENT;
	av->user_ids.required = attr->flags & FI_AV_USER_ID;
	tern_addr_table_init(&av->table, av->domain->device.name_len, tern_random(NULL));
	av->directory = &av->table.directory;
	ret = attr->name ? open_shared(av, attr) : 0;
	if (ret) {
		av_destroy(&av->fid.fid);
		return ret;
	}
	av->directory->context_bits = attr->rx_ctx_bits;
	if (tern_device_has_ports(&av->domain->device))
		av->directory->shift = tern_device_shift_port;
	tern_domain_add_child(av->domain, NULL);
	*fid = &av->fid;
	return 0;
}
