#include "api/profile.h"

#include <rdma/fi_ext_tern.h>
#include <string.h>

#include "api/key.h"
#include "ops/limits.h"
#include "util/compat.h"

#define MESSAGE_CAPS (FI_MSG | FI_TAGGED | FI_COLLECTIVE)
#define MEMORY_CAPS (FI_RMA | FI_ATOMIC)
#define MESSAGE_SIDES (FI_SEND | FI_RECV)
#define MEMORY_SIDES (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define COMM_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define CAPS_OF_2X (TERN_TAGGED_DIRECTED_RECV | TERN_TAGGED_MULTI_RECV | TERN_EXACT_DIRECTED_RECV)
#define DOMAIN_CAPS (COMM_CAPS | FI_AV_USER_ID | FI_SHARED_AV)
#define TX_CAPS                                                                                    \
	(MESSAGE_CAPS | MEMORY_CAPS | FI_SEND | FI_READ | FI_WRITE | FI_FENCE | FI_TRIGGER |       \
	 FI_NAMED_RX_CTX)
#define RX_CAPS                                                                                    \
	(MESSAGE_CAPS | MEMORY_CAPS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE |                 \
	 FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT |             \
	 FI_TRIGGER | CAPS_OF_2X)
#define ALL_CAPS (TX_CAPS | RX_CAPS | DOMAIN_CAPS)

/* These change what tern does, or what clients do when they see them. */
#define ONLY_IF_ASKED                                                                              \
	(FI_SOURCE_ERR | CAPS_OF_2X | FI_AV_USER_ID | FI_SHARED_AV | FI_TRIGGER | FI_COLLECTIVE)

#define ORDER                                                                                      \
	(FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR |          \
	 FI_ORDER_ATOMIC_WAW)

#define PROTOCOL_VERSION 1
#define KEYS_PER_ENDPOINT 1
#define TOP_TAG_BIT (UINT64_C(1) << 63)
#define ONE_BIT_TAG_FIELDS UINT64_C(0xaaaaaaaaaaaaaaaa)

/*
 * Nominal sizes: queues grow, and only memory and descriptors limit objects. They are modest
 * because applications size their own arrays by them.
 */
#define QUEUE_SIZE 4096
#define OBJECT_COUNT 65536
#define REGION_COUNT (UINT32_C(1) << 24)

#define REQUIRE(condition, name)                                                                   \
	do {                                                                                       \
		if (!(condition))                                                                  \
			return name;                                                               \
	} while (0)

/* The hints' attributes. One that is NULL is replaced by a zeroed one, which asks for nothing. */
struct hint_attrs {
	uint64_t caps;
	const struct fi_tx_attr *tx;
	const struct fi_rx_attr *rx;
	const struct fi_ep_attr *ep;
	const struct fi_domain_attr *domain;
};

static struct hint_attrs attrs_of(const struct fi_info *hints)
{
	static const struct fi_info no_hints;
	static const struct fi_tx_attr no_tx;
	static const struct fi_rx_attr no_rx;
	static const struct fi_ep_attr no_ep;
	static const struct fi_domain_attr no_domain;

	if (!hints)
		hints = &no_hints;
	return (struct hint_attrs){
		.caps = hints->caps,
		.tx = hints->tx_attr ? hints->tx_attr : &no_tx,
		.rx = hints->rx_attr ? hints->rx_attr : &no_rx,
		.ep = hints->ep_attr ? hints->ep_attr : &no_ep,
		.domain = hints->domain_attr ? hints->domain_attr : &no_domain,
	};
}

static const char *unmet_tx(const struct fi_tx_attr *tx)
{
	REQUIRE(!(tx->caps & ~ALL_CAPS), "tx_attr->caps");
	REQUIRE(!(tx->op_flags & ~TERN_TX_OP_FLAGS), "tx_attr->op_flags");
	REQUIRE(!(tx->msg_order & ~ORDER), "tx_attr->msg_order");
	REQUIRE(!tx->comp_order, "tx_attr->comp_order");
	REQUIRE(tx->inject_size <= TERN_INJECT_SIZE, "tx_attr->inject_size");
	REQUIRE(tx->size <= TERN_PEER_OPS_LIMIT, "tx_attr->size");
	REQUIRE(tx->iov_limit <= TERN_IOV_LIMIT, "tx_attr->iov_limit");
	REQUIRE(tx->rma_iov_limit <= TERN_RMA_IOV_LIMIT, "tx_attr->rma_iov_limit");
	return NULL;
}

static const char *unmet_rx(const struct fi_rx_attr *rx)
{
	REQUIRE(!(rx->caps & ~ALL_CAPS), "rx_attr->caps");
	REQUIRE(!(rx->op_flags & ~TERN_RX_OP_FLAGS), "rx_attr->op_flags");
	REQUIRE(!(rx->msg_order & ~ORDER), "rx_attr->msg_order");
	REQUIRE(!rx->comp_order, "rx_attr->comp_order");
	REQUIRE(rx->size <= TERN_DOMAIN_OPS_LIMIT, "rx_attr->size");
	REQUIRE(rx->iov_limit <= TERN_IOV_LIMIT, "rx_attr->iov_limit");
	return NULL;
}

static const char *unmet_ep(const struct fi_ep_attr *ep)
{
	REQUIRE(ep->type == FI_EP_UNSPEC || ep->type == FI_EP_RDM, "ep_attr->type");
	REQUIRE(!ep->protocol || ep->protocol == FI_PROTO_TERN, "ep_attr->protocol");
	REQUIRE(ep->protocol_version <= PROTOCOL_VERSION, "ep_attr->protocol_version");
	REQUIRE(ep->max_msg_size <= TERN_MAX_MSG_SIZE, "ep_attr->max_msg_size");
	REQUIRE(ep->max_order_raw_size <= TERN_ATOMIC_SIZE, "ep_attr->max_order_raw_size");
	REQUIRE(ep->max_order_war_size <= TERN_ATOMIC_SIZE, "ep_attr->max_order_war_size");
	REQUIRE(ep->max_order_waw_size <= TERN_ATOMIC_SIZE, "ep_attr->max_order_waw_size");
	REQUIRE(ep->auth_key_size <= TERN_KEY_MAX, "ep_attr->auth_key_size");
	return NULL;
}

static const char *unmet_domain(const struct fi_domain_attr *domain)
{
	REQUIRE(!(domain->caps & ~DOMAIN_CAPS), "domain_attr->caps");
	REQUIRE(domain->av_type <= FI_AV_TABLE, "domain_attr->av_type");
	REQUIRE(domain->mr_key_size <= sizeof(uint64_t), "domain_attr->mr_key_size");
	REQUIRE(domain->cq_data_size <= sizeof(uint64_t), "domain_attr->cq_data_size");
	REQUIRE(domain->max_ep_stx_ctx <= OBJECT_COUNT, "domain_attr->max_ep_stx_ctx");
	REQUIRE(domain->max_ep_srx_ctx <= OBJECT_COUNT, "domain_attr->max_ep_srx_ctx");
	REQUIRE(domain->mr_iov_limit <= TERN_IOV_LIMIT, "domain_attr->mr_iov_limit");
	REQUIRE(domain->auth_key_size <= TERN_KEY_MAX, "domain_attr->auth_key_size");
	return NULL;
}

const char *tern_profile_unmet(uint32_t api_version, const struct fi_info *hints)
{
	struct hint_attrs asked = attrs_of(hints);
	const char *unmet = unmet_ep(asked.ep);

	REQUIRE(!(asked.caps & ~ALL_CAPS), "caps");
	REQUIRE(!((asked.tx->op_flags | asked.rx->op_flags) & FI_TRIGGER &
		  ~tern_profile_caps(hints)),
		"op_flags");
	/* A program with a static libfabric may run a newer one than we see. */
	REQUIRE(!(tern_profile_caps(hints) & CAPS_OF_2X) ||
			tern_max(api_version, fi_version()) >= FI_VERSION(2, 0),
		"caps");
	if (!unmet)
		unmet = unmet_tx(asked.tx);
	if (!unmet)
		unmet = unmet_rx(asked.rx);
	return unmet ? unmet : unmet_domain(asked.domain);
}

/* A context is found by its port, so a device that has none has one context for each endpoint. */
static size_t max_contexts(const struct tern_device *device)
{
	return tern_device_has_ports(device) ? TERN_CONTEXTS_LIMIT : 1;
}

const char *tern_profile_unmet_contexts(const struct tern_device *device,
					const struct fi_info *hints)
{
	struct hint_attrs asked = attrs_of(hints);
	size_t limit = max_contexts(device);
	size_t ep_limit = tern_profile_caps(hints) & FI_COLLECTIVE ? 1 : limit;

	REQUIRE(tern_profile_own_contexts(asked.ep->tx_ctx_cnt) <= ep_limit, "ep_attr->tx_ctx_cnt");
	REQUIRE(tern_profile_own_contexts(asked.ep->rx_ctx_cnt) <= ep_limit, "ep_attr->rx_ctx_cnt");
	REQUIRE(asked.domain->max_ep_tx_ctx <= limit, "domain_attr->max_ep_tx_ctx");
	REQUIRE(asked.domain->max_ep_rx_ctx <= limit, "domain_attr->max_ep_rx_ctx");
	return NULL;
}

const char *tern_profile_unmet_newer(uint32_t api_version, const struct fi_info *hints)
{
	const char *domain = hints ? (const char *)hints->domain_attr : NULL;
	size_t max_ep_auth_key = 0;
	uint32_t max_group_id = 0;

	if (domain && api_version >= TERN_API_MAX_EP_AUTH_KEY)
		memcpy(&max_ep_auth_key, domain + TERN_MAX_EP_AUTH_KEY_OFFSET, sizeof(size_t));
	if (domain && api_version >= TERN_API_MAX_GROUP_ID)
		memcpy(&max_group_id, domain + TERN_MAX_GROUP_ID_OFFSET, sizeof(uint32_t));
	REQUIRE(max_ep_auth_key <= KEYS_PER_ENDPOINT, "domain_attr->max_ep_auth_key");
	REQUIRE(!max_group_id, "domain_attr->max_group_id");
	return NULL;
}

uint64_t tern_profile_caps(const struct fi_info *hints)
{
	struct hint_attrs asked = attrs_of(hints);
	uint64_t caps = asked.caps | asked.tx->caps | asked.rx->caps;

	if (!caps)
		return (ALL_CAPS & ~ONLY_IF_ASKED) | asked.domain->caps;
	if (!(caps & (MESSAGE_CAPS | MEMORY_CAPS)))
		caps |= (MESSAGE_CAPS | MEMORY_CAPS) & ~ONLY_IF_ASKED;
	/* If the top-level caps name no direction, all apply, whatever tx_attr and rx_attr name. */
	if (caps & MESSAGE_CAPS && !(asked.caps & MESSAGE_SIDES))
		caps |= MESSAGE_SIDES;
	if (caps & MEMORY_CAPS && !(asked.caps & MEMORY_SIDES))
		caps |= MEMORY_SIDES;
	if (caps & FI_SOURCE_ERR)
		caps |= FI_SOURCE;
	if (caps & FI_MSG && caps & FI_RECV)
		caps |= FI_MULTI_RECV;
	return caps | asked.domain->caps | COMM_CAPS | FI_FENCE;
}

bool tern_profile_narrow(uint64_t *caps, uint64_t asked, bool transmits)
{
	/* What is for the other side means nothing: MPICH gives both FI_NAMED_RX_CTX. */
	if (asked & ~*caps & (transmits ? TX_CAPS : RX_CAPS))
		return false;
	if (asked)
		*caps &= tern_profile_caps(&(struct fi_info){ .caps = asked });
	return true;
}

static uint64_t tag_format(uint32_t api_version, uint64_t asked)
{
	if (!asked)
		return ONE_BIT_TAG_FIELDS;
	if (api_version >= FI_VERSION(2, 0) && asked < TERN_TAG_FORMAT_LIMIT)
		return asked;
	return asked | TOP_TAG_BIT;
}

static int mr_mode(uint32_t api_version, int asked)
{
	int old_mode = asked & (TERN_MR_BASIC | TERN_MR_SCALABLE);

	if (old_mode == TERN_MR_BASIC || old_mode == TERN_MR_SCALABLE)
		return old_mode;
	return api_version < TERN_API_MR_MODE_BITS ? TERN_MR_SCALABLE : 0;
}

static void fill_domain(struct fi_domain_attr *domain, uint32_t api_version,
			const struct fi_domain_attr *asked, const struct tern_settings *settings)
{
	enum fi_progress progress =
		settings->progress_thread ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;

	*domain = (struct fi_domain_attr){
		.threading = asked->threading ? asked->threading : FI_THREAD_SAFE,
		.control_progress =
			asked->control_progress ? asked->control_progress : FI_PROGRESS_AUTO,
		.data_progress = asked->data_progress ? asked->data_progress : progress,
		.resource_mgmt = asked->resource_mgmt ? asked->resource_mgmt : FI_RM_ENABLED,
		.av_type = asked->av_type,
		.mr_mode = mr_mode(api_version, asked->mr_mode),
		.mr_key_size = sizeof(uint64_t),
		.cq_data_size = sizeof(uint64_t),
		.cq_cnt = tern_max(asked->cq_cnt, OBJECT_COUNT),
		.ep_cnt = tern_max(asked->ep_cnt, OBJECT_COUNT),
		.tx_ctx_cnt = tern_max(asked->tx_ctx_cnt, OBJECT_COUNT),
		.rx_ctx_cnt = tern_max(asked->rx_ctx_cnt, OBJECT_COUNT),
		.max_ep_stx_ctx = OBJECT_COUNT,
		.max_ep_srx_ctx = OBJECT_COUNT,
		.cntr_cnt = tern_max(asked->cntr_cnt, OBJECT_COUNT),
		.mr_iov_limit = TERN_IOV_LIMIT,
		.max_err_data = TERN_ERR_DATA_MAX,
		.mr_cnt = tern_max(asked->mr_cnt, REGION_COUNT),
		.tclass = asked->tclass,
	};
	if (api_version >= TERN_API_MAX_EP_AUTH_KEY)
		memcpy((char *)domain + TERN_MAX_EP_AUTH_KEY_OFFSET, &(size_t){ KEYS_PER_ENDPOINT },
		       sizeof(size_t));
}

struct fi_tx_attr tern_profile_tx_attr(uint64_t caps, const struct fi_tx_attr *asked)
{
	return (struct fi_tx_attr){
		.caps = caps & TX_CAPS,
		.op_flags = asked->op_flags,
		.msg_order = ORDER,
		.inject_size = TERN_INJECT_SIZE,
		.size = tern_max(asked->size, QUEUE_SIZE),
		.iov_limit = TERN_IOV_LIMIT,
		.rma_iov_limit = TERN_RMA_IOV_LIMIT,
		.tclass = asked->tclass,
	};
}

struct fi_rx_attr tern_profile_rx_attr(uint64_t caps, const struct fi_rx_attr *asked,
				       const struct tern_settings *settings)
{
	return (struct fi_rx_attr){
		.caps = caps & RX_CAPS,
		.op_flags = asked->op_flags,
		.msg_order = ORDER,
		.total_buffered_recv = settings->unexpected_limit_bytes,
		.size = tern_max(asked->size, QUEUE_SIZE),
		.iov_limit = TERN_IOV_LIMIT,
	};
}

void tern_profile_fill(struct fi_info *info, uint32_t api_version, const struct fi_info *hints,
		       const struct tern_device *device, const struct tern_settings *settings)
{
	struct hint_attrs asked = attrs_of(hints);

	info->caps = tern_profile_caps(hints);
	*info->tx_attr = tern_profile_tx_attr(info->caps, asked.tx);
	*info->rx_attr = tern_profile_rx_attr(info->caps, asked.rx, settings);
	*info->ep_attr = (struct fi_ep_attr){
		.type = FI_EP_RDM,
		.protocol = FI_PROTO_TERN,
		.protocol_version = PROTOCOL_VERSION,
		.max_msg_size = tern_min(TERN_MAX_MSG_SIZE, SIZE_MAX),
		.max_order_raw_size = TERN_ATOMIC_SIZE,
		.max_order_war_size = TERN_ATOMIC_SIZE,
		.max_order_waw_size = TERN_ATOMIC_SIZE,
		.mem_tag_format = tag_format(api_version, asked.ep->mem_tag_format),
		.tx_ctx_cnt = tern_max(asked.ep->tx_ctx_cnt, 1),
		.rx_ctx_cnt = tern_max(asked.ep->rx_ctx_cnt, 1),
	};
	fill_domain(info->domain_attr, api_version, asked.domain, settings);
	info->domain_attr->caps = info->caps & DOMAIN_CAPS;
	info->domain_attr->max_ep_tx_ctx = info->domain_attr->max_ep_rx_ctx = max_contexts(device);
}
