/*
 * What differs between libfabric's 1.x and 2.x headers. One binary serves both libraries, so these
 * are the ABI's numbers, under names that neither set of headers lacks or deprecates.
 */
#pragma once
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_eq.h>

#define TERN_MR_BASIC 1
#define TERN_MR_SCALABLE 2
#define TERN_REG_MR (UINT64_C(1) << 59)

/* From 2.x. 1.x has other uses for the three bits. */
#define TERN_SOCKADDR_IP 17
#define TERN_TAGGED_DIRECTED_RECV (UINT64_C(1) << 45)
#define TERN_TAGGED_MULTI_RECV (UINT64_C(1) << 46)
#define TERN_EXACT_DIRECTED_RECV (UINT64_C(1) << 48)
#define TERN_TAG_FORMAT_LIMIT (UINT64_C(1) << 16) /* below it, mem_tag_format names a layout */

enum {
	TERN_OPT_MAX_MSG_SIZE = 12,
	TERN_OPT_MAX_TAGGED_SIZE,
	TERN_OPT_MAX_RMA_SIZE,
	TERN_OPT_MAX_ATOMIC_SIZE,
	TERN_OPT_INJECT_MSG_SIZE,
	TERN_OPT_INJECT_TAGGED_SIZE,
	TERN_OPT_INJECT_RMA_SIZE,
	TERN_OPT_INJECT_ATOMIC_SIZE,
};

/* The newest libfabric that tern has been tried with. */
#define TERN_API_NEWEST FI_VERSION(2, 6)

/* The API versions that made callers' structs longer. */
#define TERN_API_ERR_DATA_SIZE FI_VERSION(1, 5)
#define TERN_API_MR_MODE_BITS FI_VERSION(1, 5)
#define TERN_API_AUTH_KEY FI_VERSION(1, 5)
#define TERN_API_TCLASS FI_VERSION(1, 9)
#define TERN_API_ERR_SRC_ADDR FI_VERSION(1, 20)
#define TERN_API_MAX_EP_AUTH_KEY FI_VERSION(1, 20)
#define TERN_API_MAX_GROUP_ID FI_VERSION(2, 0)

/* Where fi_cq_err_entry has its src_addr, from TERN_API_ERR_SRC_ADDR on. */
#define TERN_ERR_SRC_ADDR_OFFSET                                                                   \
	((offsetof(struct fi_cq_err_entry, err_data_size) + sizeof(size_t) + _Alignof(fi_addr_t) - \
	  1) /                                                                                     \
	 _Alignof(fi_addr_t) * _Alignof(fi_addr_t))

/* Where fi_domain_attr has its size_t max_ep_auth_key, and its uint32_t max_group_id. */
#define TERN_MAX_EP_AUTH_KEY_OFFSET (offsetof(struct fi_domain_attr, tclass) + sizeof(size_t))
#define TERN_MAX_GROUP_ID_OFFSET (TERN_MAX_EP_AUTH_KEY_OFFSET + sizeof(size_t))

/* fi_ops_av as it is from 1.20 on. */
struct tern_ops_av {
	size_t size;
	__typeof__(((struct fi_ops_av *)0)->insert) insert;
	__typeof__(((struct fi_ops_av *)0)->insertsvc) insertsvc;
	__typeof__(((struct fi_ops_av *)0)->insertsym) insertsym;
	__typeof__(((struct fi_ops_av *)0)->remove) remove;
	__typeof__(((struct fi_ops_av *)0)->lookup) lookup;
	__typeof__(((struct fi_ops_av *)0)->straddr) straddr;
	__typeof__(((struct fi_ops_av *)0)->av_set) av_set;
	int (*insert_auth_key)(struct fid_av *av, const void *key, size_t key_size,
			       fi_addr_t *index, uint64_t flags);
	int (*lookup_auth_key)(struct fid_av *av, fi_addr_t index, void *key, size_t *key_size);
	int (*set_user_id)(struct fid_av *av, fi_addr_t index, fi_addr_t id, uint64_t flags);
};

#if FI_MAJOR_VERSION >= 2
#include <rdma/fi_endpoint.h>
_Static_assert(offsetof(struct tern_ops_av, set_user_id) == offsetof(struct fi_ops_av, set_user_id),
	       "libfabric's ABI");
_Static_assert(TERN_TAGGED_DIRECTED_RECV == FI_TAGGED_DIRECTED_RECV, "libfabric's ABI");
_Static_assert(TERN_TAGGED_MULTI_RECV == FI_TAGGED_MULTI_RECV, "libfabric's ABI");
_Static_assert(TERN_EXACT_DIRECTED_RECV == FI_EXACT_DIRECTED_RECV, "libfabric's ABI");
_Static_assert(TERN_SOCKADDR_IP == FI_SOCKADDR_IP, "libfabric's ABI");
_Static_assert((int)TERN_OPT_MAX_MSG_SIZE == (int)FI_OPT_MAX_MSG_SIZE, "libfabric's ABI");
_Static_assert((int)TERN_OPT_INJECT_ATOMIC_SIZE == (int)FI_OPT_INJECT_ATOMIC_SIZE,
	       "libfabric's ABI");
_Static_assert(TERN_ERR_SRC_ADDR_OFFSET == offsetof(struct fi_cq_err_entry, src_addr),
	       "libfabric's ABI");
_Static_assert(TERN_MAX_EP_AUTH_KEY_OFFSET == offsetof(struct fi_domain_attr, max_ep_auth_key),
	       "libfabric's ABI");
_Static_assert(TERN_MAX_GROUP_ID_OFFSET == offsetof(struct fi_domain_attr, max_group_id),
	       "libfabric's ABI");
#endif
