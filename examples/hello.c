/*
 * Two processes on this host exchange names; one sends a tagged message, and then writes into the
 * other's memory.
 *
 *	cc hello.c -o hello -lfabric && ./hello
 *
 * For two hosts, pass NULL and 0 to fi_getinfo instead of the address and FI_SOURCE, and carry the
 * names by any means that you have.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#define TAG 42
#define KEY 7 /* of the receiver's memory. tern lets the application choose it */

static const char greeting[] = "hello by tagged message";
static const char note[] = "hello by RMA write";

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;

static void check(long result, const char *what)
{
	if (result < 0) {
		fprintf(stderr, "%s: %s\n", what, fi_strerror((int)-result));
		exit(1);
	}
}

static void open_endpoint(void)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct fi_info *hints = fi_allocinfo();

	check(hints ? 0 : -FI_ENOMEM, "fi_allocinfo");
	hints->caps = FI_TAGGED | FI_RMA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("tern");
	check(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", NULL, FI_SOURCE, hints, &info),
	      "fi_getinfo (is tern installed, or in FI_PROVIDER_PATH?)");
	fi_freeinfo(hints);

	check(fi_fabric(info->fabric_attr, &fabric, NULL), "fi_fabric");
	check(fi_domain(fabric, info, &domain, NULL), "fi_domain");
	check(fi_av_open(domain, &av_attr, &av, NULL), "fi_av_open");
	check(fi_cq_open(domain, &cq_attr, &cq, NULL), "fi_cq_open");
	check(fi_endpoint(domain, info, &ep, NULL), "fi_endpoint");
	check(fi_ep_bind(ep, &av->fid, 0), "fi_ep_bind");
	check(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
	check(fi_enable(ep), "fi_enable");
}

static void close_endpoint(void)
{
	fi_close(&ep->fid);
	fi_close(&cq->fid);
	fi_close(&av->fid);
	fi_close(&domain->fid);
	fi_close(&fabric->fid);
	fi_freeinfo(info);
}

/* libfabric leaves it to the application to tell each side the other's name. */
static fi_addr_t exchange_names(int channel)
{
	struct sockaddr_storage name;
	size_t length = sizeof(name);
	fi_addr_t peer;

	check(fi_getname(&ep->fid, &name, &length), "fi_getname");
	if (write(channel, &name, length) <= 0 || read(channel, &name, sizeof(name)) <= 0)
		check(-FI_EIO, "exchanging names");
	check(fi_av_insert(av, &name, 1, &peer, 0, NULL) == 1 ? 0 : -FI_EINVAL, "fi_av_insert");
	return peer;
}

static void await_completion(void)
{
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_tagged_entry entry;
	ssize_t result = fi_cq_sread(cq, &entry, 1, NULL, 10000);

	if (result == -FI_EAVAIL && fi_cq_readerr(cq, &error, 0) == 1)
		check(-error.err, fi_cq_strerror(cq, error.prov_errno, error.err_data, NULL, 0));
	check(result, "fi_cq_sread");
}

static void run_sender(int channel)
{
	fi_addr_t peer = exchange_names(channel);

	/* With very many operations under way, a post gives -FI_EAGAIN: read the CQ, and retry. */
	check(fi_tsend(ep, greeting, sizeof(greeting), NULL, peer, TAG, NULL), "fi_tsend");
	await_completion();

	/* To offset 0 of the region. The CQ data, here 1, gives the target a completion too. */
	check(fi_writedata(ep, note, sizeof(note), NULL, 1, peer, 0, KEY, NULL), "fi_writedata");
	await_completion();
}

static void run_receiver(int channel)
{
	char message[64] = "", memory[64] = "";
	struct fid_mr *region;

	/* Registered before the sender learns our name, so before it can write. */
	check(fi_mr_reg(domain, memory, sizeof(memory), FI_REMOTE_WRITE, 0, KEY, 0, &region, NULL),
	      "fi_mr_reg");
	exchange_names(channel);
	check(fi_trecv(ep, message, sizeof(message), NULL, FI_ADDR_UNSPEC, TAG, 0, NULL),
	      "fi_trecv");
	await_completion();
	await_completion();
	fi_close(&region->fid);

	printf("received: %s\nwritten:  %s\n", message, memory);
	if (strcmp(message, greeting) != 0 || strcmp(memory, note) != 0)
		check(-FI_EIO, "the data is wrong");
}

int main(void)
{
	int channel[2], status = 0;
	pid_t sender;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel) || (sender = fork()) < 0) {
		perror("starting the second process");
		return 1;
	}
	close(channel[sender == 0]);
	open_endpoint();
	if (sender == 0) {
		run_sender(channel[0]);
	} else {
		run_receiver(channel[1]);
		waitpid(sender, &status, 0);
	}
	close_endpoint();
	return status != 0;
}
