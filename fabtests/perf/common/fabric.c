#include "common/fabric.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

#include "common/fail.h"
#include "common/transfer.h"

#define API_VERSION FI_VERSION(1, 17)
#define CQ_SIZE 16384

long must_fi(long result, const char *what)
{
	if (result < 0)
		fail("%s: %s", what, fi_strerror((int)-result));
	return result;
}

static struct fi_info *list_entries(const struct fabric_config *config)
{
	struct fi_info *hints = fi_allocinfo(), *entries;
	int ret;

	if (!hints)
		fail("no memory for hints");
	hints->caps = FI_TAGGED | (config->rma ? FI_RMA : 0);
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	hints->domain_attr->name = config->domain ? strdup(config->domain) : NULL;
	hints->fabric_attr->prov_name = strdup(config->provider);
	ret = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &entries);
	fi_freeinfo(hints);
	if (ret == -FI_ENODATA)
		fail("provider \"%s\" offers no reliable endpoint with tagged messages%s%s%s. "
		     "`fi_info -l` lists the providers, FI_PROVIDER_PATH adds a folder of them, "
		     "and FI_LOG_LEVEL=warn shows why one declines",
		     config->provider, config->rma ? " and RMA" : "",
		     config->domain ? " in domain " : "", config->domain ? config->domain : "");
	must_fi(ret, "fi_getinfo");
	return entries;
}

static bool has_address(const struct fi_info *entry, const struct sockaddr *wanted)
{
	const struct sockaddr_in6 *own6 = entry->src_addr, *wanted6 = (const void *)wanted;
	const struct sockaddr_in *own4 = entry->src_addr, *wanted4 = (const void *)wanted;

	if (entry->src_addrlen < sizeof(*own4) || own4->sin_family != wanted->sa_family)
		return false;
	if (wanted->sa_family == AF_INET)
		return own4->sin_addr.s_addr == wanted4->sin_addr.s_addr;
	return entry->src_addrlen >= sizeof(*own6) &&
	       IN6_ARE_ADDR_EQUAL(&own6->sin6_addr, &wanted6->sin6_addr);
}

static struct fi_info *choose_entry(const struct fabric_config *config)
{
	struct fi_info *entries = list_entries(config), *chosen = entries;

	while (chosen && config->prefer && !has_address(chosen, config->prefer))
		chosen = chosen->next;
	chosen = fi_dupinfo(chosen ? chosen : entries);
	fi_freeinfo(entries);
	if (!chosen)
		fail("no memory for the provider's description");
	return chosen;
}

struct fid_ep *fabric_add_endpoint(struct fabric *fabric)
{
	struct fid_ep *ep;

	must_fi(fi_endpoint(fabric->domain, fabric->info, &ep, NULL), "fi_endpoint");
	must_fi(fi_ep_bind(ep, &fabric->av->fid, 0), "binding the address vector");
	must_fi(fi_ep_bind(ep, &fabric->cq->fid, FI_TRANSMIT | FI_RECV), "binding the queue");
	must_fi(fi_enable(ep), "fi_enable");
	return ep;
}

void fabric_open(struct fabric *fabric, const struct fabric_config *config, uint64_t patience_ns)
{
	struct fi_info *info = choose_entry(config);
	struct fi_av_attr av_attr = { .type = info->domain_attr->av_type };
	struct fi_cq_attr cq_attr = {
		.size = CQ_SIZE,
		.format = FI_CQ_FORMAT_TAGGED,
		.wait_obj = config->sleep ? FI_WAIT_UNSPEC : FI_WAIT_NONE,
	};

	*fabric = (struct fabric){
		.info = info,
		.inject_size = info->tx_attr->inject_size,
		.sleep = config->sleep,
		.patience_ns = patience_ns,
	};
	must_fi(fi_fabric(info->fabric_attr, &fabric->fabric, NULL), "fi_fabric");
	must_fi(fi_domain(fabric->fabric, info, &fabric->domain, NULL), "fi_domain");
	must_fi(fi_av_open(fabric->domain, &av_attr, &fabric->av, NULL), "fi_av_open");
	must_fi(fi_cq_open(fabric->domain, &cq_attr, &fabric->cq, NULL), "fi_cq_open");
	fabric->ep = fabric_add_endpoint(fabric);
}

void fabric_close(struct fabric *fabric)
{
	if (fabric->control)
		fabric->control->while_waiting = NULL;
	must_fi(fi_close(&fabric->ep->fid), "closing the endpoint");
	must_fi(fi_close(&fabric->cq->fid), "closing the queue");
	must_fi(fi_close(&fabric->av->fid), "closing the address vector");
	must_fi(fi_close(&fabric->domain->fid), "closing the domain");
	must_fi(fi_close(&fabric->fabric->fid), "closing the fabric");
	fi_freeinfo(fabric->info);
}

struct fid_mr *fabric_register(struct fabric *fabric, void *memory, size_t size)
{
	int mode = fabric->info->domain_attr->mr_mode;
	uint64_t access = FI_SEND | FI_RECV;
	struct fid_mr *mr;

	if (fabric->info->caps & FI_RMA)
		access |= FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
	else if (!(mode & FI_MR_LOCAL))
		return NULL;
	must_fi(fi_mr_reg(fabric->domain, memory, size, access, 0, ++fabric->last_key, 0, &mr,
			  NULL),
		"registering memory (see `ulimit -l`)");
	if (mode & FI_MR_ENDPOINT) {
		must_fi(fi_mr_bind(mr, &fabric->ep->fid, 0), "fi_mr_bind");
		must_fi(fi_mr_enable(mr), "fi_mr_enable");
	}
	return mr;
}

void fabric_send_name(struct fid_ep *ep, struct control *control)
{
	unsigned char name[FABRIC_NAME_MAX];
	char hex[2 * FABRIC_NAME_MAX + 1] = "";
	size_t length = sizeof(name);

	must_fi(fi_getname(&ep->fid, name, &length), "fi_getname");
	for (size_t i = 0; i < length; i++)
		snprintf(hex + 2 * i, 3, "%02x", name[i]);
	control_send(control, "name %s", hex);
}

fi_addr_t fabric_receive_name(struct fabric *fabric, struct control *control)
{
	const char *hex = control_expect(control, "name");
	_Alignas(uint64_t) unsigned char name[FABRIC_NAME_MAX + 1] = { 0 };
	fi_addr_t peer;

	for (size_t i = 0; i < FABRIC_NAME_MAX && hex[0] && hex[1]; i++, hex += 2)
		name[i] = (unsigned char)strtoul((char[]){ hex[0], hex[1], '\0' }, NULL, 16);
	if (fi_av_insert(fabric->av, name, 1, &peer, 0, NULL) != 1)
		fail("the provider refuses the other side's address; are both on the same kind of "
		     "network?");
	return peer;
}

static void keep_moving(void *fabric)
{
	transfer_poll(fabric, 0);
}

fi_addr_t fabric_meet(struct fabric *fabric, struct control *control)
{
	fabric->control = control;
	control->while_waiting = keep_moving;
	control->arg = fabric;
	fabric_send_name(fabric->ep, control);
	return fabric_receive_name(fabric, control);
}
