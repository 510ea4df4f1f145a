#include "api/av_set.h"

#include <inttypes.h>

#define WORD_BITS 64
#define COLLECTIVE_FLAGS                                                                           \
	(FI_BARRIER_SET | FI_BROADCAST_SET | FI_ALLTOALL_SET | FI_ALLREDUCE_SET |                  \
	 FI_ALLGATHER_SET | FI_REDUCE_SCATTER_SET | FI_REDUCE_SET | FI_SCATTER_SET |               \
	 FI_GATHER_SET)

static struct tern_av_set *set_of(const struct fid_av_set *fid)
{
	return tern_container_of(fid, struct tern_av_set, fid);
}

static struct tern_av_set *lock_set(struct fid_av_set *fid)
{
	tern_domain_lock(set_of(fid)->av->domain);
	return set_of(fid);
}

static int unlock_set(struct tern_av_set *set, int ret)
{
	tern_domain_unlock(set->av->domain);
	return ret;
}

static uint64_t bit_of(fi_addr_t index)
{
	return UINT64_C(1) << index % WORD_BITS;
}

static bool contains(const struct tern_av_set *set, fi_addr_t index)
{
	return index / WORD_BITS < set->words && set->present[index / WORD_BITS] & bit_of(index);
}

static bool is_in_vector(const struct tern_av *av, fi_addr_t index)
{
	struct tern_addr addr;

	return av->directory->lookup(av->directory, index, &addr);
}

/* Makes an array of *length words hold more than last, with zeroes after the old ones. */
static bool extend(uint64_t **array, size_t *length, size_t last)
{
	size_t wanted = last + last / 2 + 1;
	uint64_t *grown;

	if (last < *length)
		return true;
	grown = reallocarray(*array, wanted, sizeof(*grown));
	if (!grown)
		return false;
	memset(grown + *length, 0, (wanted - *length) * sizeof(*grown));
	*array = grown;
	*length = wanted;
	return true;
}

static int append(struct tern_av_set *set, fi_addr_t index)
{
	if (!extend(&set->members, &set->capacity, set->count) ||
	    !extend(&set->present, &set->words, index / WORD_BITS))
		return -FI_ENOMEM;
	set->members[set->count++] = index;
	set->present[index / WORD_BITS] |= bit_of(index);
	return 0;
}

static void unmark(struct tern_av_set *set, fi_addr_t index)
{
	set->present[index / WORD_BITS] &= ~bit_of(index);
}

/* Drops the members that have been unmarked. */
static void compact(struct tern_av_set *set)
{
	size_t kept = 0;

	for (size_t i = 0; i < set->count; i++)
		if (contains(set, set->members[i]))
			set->members[kept++] = set->members[i];
	set->count = kept;
}

static int set_union(struct fid_av_set *fid, const struct fid_av_set *other_fid)
{
	struct tern_av_set *set = lock_set(fid);
	const struct tern_av_set *other = tern_av_set_in(set->av, other_fid);
	int ret = other ? 0 : -FI_EINVAL;

	for (size_t i = 0; !ret && i < other->count; i++)
		if (!contains(set, other->members[i]))
			ret = append(set, other->members[i]);
	return unlock_set(set, ret);
}

static int filter(struct fid_av_set *fid, const struct fid_av_set *other_fid, bool keeps_shared)
{
	struct tern_av_set *set = lock_set(fid);
	const struct tern_av_set *other = tern_av_set_in(set->av, other_fid);

	if (!other)
		return unlock_set(set, -FI_EINVAL);
	for (size_t i = 0; i < set->count; i++)
		if (contains(other, set->members[i]) != keeps_shared)
			unmark(set, set->members[i]);
	compact(set);
	return unlock_set(set, 0);
}

static int set_intersect(struct fid_av_set *fid, const struct fid_av_set *other)
{
	return filter(fid, other, true);
}

static int set_diff(struct fid_av_set *fid, const struct fid_av_set *other)
{
	return filter(fid, other, false);
}

static int refuse(fi_addr_t index, const char *why)
{
	return TERN_FAIL(FI_EINVAL, FI_LOG_AV, "address %" PRIu64 " is %s\n", index, why);
}

static int set_insert(struct fid_av_set *fid, fi_addr_t index)
{
	struct tern_av_set *set = lock_set(fid);

	if (!is_in_vector(set->av, index))
		return unlock_set(set, refuse(index, "not in the address vector"));
	return unlock_set(set, contains(set, index) ? refuse(index, "in the set already")
						    : append(set, index));
}

static int set_remove(struct fid_av_set *fid, fi_addr_t index)
{
	struct tern_av_set *set = lock_set(fid);

	if (!contains(set, index))
		return unlock_set(set, refuse(index, "not in the set"));
	unmark(set, index);
	compact(set);
	return unlock_set(set, 0);
}

static int set_addr(struct fid_av_set *fid, fi_addr_t *addr)
{
	if (!addr)
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV, "fi_av_set_addr: the result is NULL\n");
	*addr = tern_av_set_addr(set_of(fid));
	return 0;
}

static void set_destroy(struct fid *fid)
{
	struct tern_av_set *set = tern_container_of(fid, struct tern_av_set, fid.fid);

	set->av->users--;
	free(set->members);
	free(set->present);
	free(set);
}

static int set_close(struct fid *fid)
{
	return tern_domain_close_child(
		tern_container_of(fid, struct tern_av_set, fid.fid)->av->domain, fid, NULL,
		set_destroy);
}

static struct fi_ops fid_ops =
	TERN_FID_OPS(set_close, tern_no_bind, tern_no_control, tern_no_ops_open);

static struct fi_ops_av_set set_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_av_set, addr),
	.set_union = set_union,
	.intersect = set_intersect,
	.diff = set_diff,
	.insert = set_insert,
	.remove = set_remove,
	.addr = set_addr,
};

const struct tern_av_set *tern_av_set_in(const struct tern_av *av, const struct fid_av_set *fid)
{
	if (fid && fid->fid.ops == &fid_ops && set_of(fid)->av == av)
		return set_of(fid);
	TERN_WARN(FI_LOG_AV, "the AV set is NULL, or belongs to another address vector\n");
	return NULL;
}

/* Needs the lock. */
static int fill(struct tern_av_set *set, const struct fi_av_set_attr *attr)
{
	bool universe = attr->flags & FI_UNIVERSE;
	uint64_t end = tern_av_end(set->av), stride = universe ? 1 : attr->stride;
	int ret = 0;

	if (!universe && attr->start_addr == FI_ADDR_NOTAVAIL && attr->end_addr == FI_ADDR_NOTAVAIL)
		return 0;
	if (!universe && (attr->start_addr > attr->end_addr || attr->end_addr == FI_ADDR_NOTAVAIL ||
			  (!stride && attr->start_addr != attr->end_addr)))
		return TERN_FAIL(
			FI_EINVAL, FI_LOG_AV,
			"fi_av_set: a range needs a start, an end not below it, and a stride\n");
	if (!universe)
		end = tern_min(end, attr->end_addr + 1);
	stride = tern_max(1, tern_min(stride, end));
	for (fi_addr_t index = universe ? 0 : attr->start_addr; !ret && index < end;
	     index += stride)
		if (is_in_vector(set->av, index))
			ret = append(set, index);
	return ret;
}

int tern_av_set_open(struct fid_av *av, struct fi_av_set_attr *attr, struct fid_av_set **fid,
		     void *context)
{
	struct tern_av_set *set;
	struct tern_domain *domain;
	int ret;

	if (!attr || !fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV, "fi_av_set: an argument is NULL\n");
	if (attr->comm_key_size > TERN_KEY_MAX || (attr->comm_key_size && !attr->comm_key))
		return TERN_FAIL(FI_EINVAL, FI_LOG_AV,
				 "fi_av_set: the comm_key is NULL or too long\n");
	ret = tern_check_flags("fi_av_set", attr->flags, FI_UNIVERSE | COLLECTIVE_FLAGS);
	if (ret)
		return ret;
	set = calloc(1, sizeof(*set) + attr->comm_key_size);
	if (!set)
		return -FI_ENOMEM;
	set->fid = (struct fid_av_set){ { FI_CLASS_AV_SET, context, &fid_ops }, &set_ops };
	set->av = tern_av_of(&av->fid);
	set->key_len = attr->comm_key_size;
	if (set->key_len)
		memcpy(set->key, attr->comm_key, set->key_len);

	domain = set->av->domain;
	tern_domain_lock(domain);
	set->av->users++;
	ret = fill(set, attr);
	if (ret) {
		set_destroy(&set->fid.fid);
	} else {
		domain->children++;
		*fid = &set->fid;
	}
	tern_domain_unlock(domain);
	return ret;
}
