/*
 * What differs between libfabric's 1.x and 2.x headers. One binary serves both libraries, so these
 * are the ABI's numbers, under names that neither set of headers lacks or deprecates.
 */
#pragma once
#include <rdma/fabric.h>
#include <rdma/fi_eq.h>

#define TERN_PROV_SPECIFIC (UINT32_C(1) << 31)
#define TERN_MR_BASIC 1
#define TERN_MR_SCALABLE 2
#define TERN_REG_MR (UINT64_C(1) << 59)

/* From 2.x. */
#define TERN_SOCKADDR_IP 17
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

/* The API versions that made callers' structs longer. */
#define TERN_API_ERR_DATA_SIZE FI_VERSION(1, 5)
#define TERN_API_MR_MODE_BITS FI_VERSION(1, 5)
#define TERN_API_AUTH_KEY FI_VERSION(1, 5)
#define TERN_API_ERR_SRC_ADDR FI_VERSION(1, 20)

/* Where fi_cq_err_entry has its src_addr, from TERN_API_ERR_SRC_ADDR on. */
#define TERN_ERR_SRC_ADDR_OFFSET                                                                   \
	((offsetof(struct fi_cq_err_entry, err_data_size) + sizeof(size_t) + _Alignof(fi_addr_t) - \
	  1) /                                                                                     \
	 _Alignof(fi_addr_t) * _Alignof(fi_addr_t))

#if FI_MAJOR_VERSION >= 2
#include <rdma/fi_endpoint.h>
_Static_assert(TERN_SOCKADDR_IP == FI_SOCKADDR_IP, "libfabric's ABI");
_Static_assert((int)TERN_OPT_MAX_MSG_SIZE == (int)FI_OPT_MAX_MSG_SIZE, "libfabric's ABI");
_Static_assert((int)TERN_OPT_INJECT_ATOMIC_SIZE == (int)FI_OPT_INJECT_ATOMIC_SIZE,
	       "libfabric's ABI");
_Static_assert(TERN_ERR_SRC_ADDR_OFFSET == offsetof(struct fi_cq_err_entry, src_addr),
	       "libfabric's ABI");
#endif
