/*
 * Makes tern send every type of packet and frame on loopback, with values that ./test looks for.
 * It changes the firewall, so it runs only in that script's private network.
 */
#include <stdio.h>
#include <stdlib.h>

#include "harness/memory.h"
#include "harness/traffic.h"

#define JOB_KEY "the key of the captured job"
#define KEY 0x4b4559
#define TAG 0x1122334455667788
#define CQ_DATA 0x0102030405060708
/* These must not show in the capture. */
#define SECRET "a secret payload"
#define SECRET_KEY 0x5ec2e7c0ffee0001
#define SECRET_TAG 0x5ec2e7c0ffee0002
#define BURST 3000

/* nftables matches on the packet's type, which is the second byte after the UDP header. */
#define TYPE "@th,72,8 "
#define DATA "6"
#define ACK "8"
#define GOODBYE "9"
#define RETIRE "11"
#define SEALED_GOODBYE "137"

/* Drops arrivals, after the capture has seen them, until the next call. NULL drops none. */
static void drop(const char *match)
{
	FILE *nft = popen("nft -f -", "w");

	CHECK(nft);
	fputs("table inet capture; delete table inet capture\n", nft);
	if (match)
		fprintf(nft,
			"table inet capture { chain input { type filter hook input priority 0; "
			"meta l4proto udp %s drop; }; }\n",
			match);
	OK(pclose(nft));
}

static void await_idle(struct node *a, struct node *b)
{
	WAIT_UNTIL(!node_stats(a).active_peers && !node_stats(b).active_peers);
}

static void messages(struct node *a, struct node *b)
{
	struct op *ops = zeroed(2 * sizeof(*ops));
	struct message *receives[BURST];

	POST(fi_trecv(b->ep, zeroed(5), 5, NULL, FI_ADDR_UNSPEC, TAG, 0, &ops[0]));
	POST(fi_tsenddata(a->ep, "hello", 5, NULL, CQ_DATA, a->peer, TAG, &ops[1]));
	AWAIT_ALL(ops, 2);
	transfer(a, b, LARGE);
	/* A burst earns credit, which goes back once the sender is idle. */
	for (int i = 0; i < BURST; i++)
		receives[i] = post_receive(b, SMALL, 1);
	for (int i = 0; i < BURST; i++)
		post_send(a, SMALL, 1);
	for (int i = 0; i < BURST; i++)
		AWAIT_MESSAGE(receives[i]);
	await_idle(a, b);
}

static void remote_access(struct node *a, struct node *b)
{
	uint32_t operand = 0xaabbccdd, compare = 0x11223344, result;
	struct op *ops = zeroed(4 * sizeof(*ops));

	node_expose(b, zeroed(LARGE), LARGE, REMOTE_ACCESS, KEY);
	POST(fi_write(a->ep, "written", 7, NULL, a->peer, 0x123, KEY, &ops[0]));
	POST(fi_read(a->ep, zeroed(LARGE), LARGE - 16, NULL, a->peer, 16, KEY, &ops[1]));
	POST(fi_compare_atomic(a->ep, &operand, 1, NULL, &compare, NULL, &result, NULL, a->peer, 8,
			       KEY, FI_UINT32, FI_CSWAP, &ops[2]));
	AWAIT_ALL(ops, 3);
	POST(fi_write(a->ep, "refused", 7, NULL, a->peer, 0, KEY + 1, &ops[3]));
	AWAIT_ERROR(&ops[3], FI_EACCES);
}

static void keyed_job(void)
{
	struct node *stranger = OPEN();
	PAIR(a, b, .job_key = JOB_KEY);

	messages(a, b);
	remote_access(a, b);
	stranger->peer = node_insert(stranger, &b->name);
	AWAIT_ERROR(&post_send(stranger, SMALL, 1)->op, FI_EACCES);
}

/* Gaps bring selective ranges; a path that shrinks, fragments; a close with data lost, withdrawals.
 */
static void bad_path(void)
{
	PAIR(a, b, .addr_format = FI_SOCKADDR_IN6);

	drop(TYPE DATA " numgen inc mod 5 == 1");
	transfer(a, b, 2 * MIB);
	drop("meta length > 1100");
	transfer(a, b, MEDIUM);
	drop(TYPE DATA);
	post_send(a, 500, 1);
	node_close(a);
	drop(NULL);
}

static void restart(void)
{
	PAIR(a, b);
	struct name name = b->name;
	struct message *send;

	transfer(a, b, SMALL);
	await_idle(a, b);
	drop(TYPE GOODBYE);
	node_close(b);
	drop(NULL);
	OPEN(.name = name);
	send = post_send(a, SMALL, 1);
	WAIT_UNTIL(send->op.done);
}

/* Only a retires idle connections. b refuses while it has a message under way, and then agrees. */
static void retirement(void)
{
	struct node *b = OPEN(), *a;
	struct message *send;
	uint64_t heard;

	OK(setenv("FI_TERN_IDLE_TIMEOUT", "500", true));
	a = OPEN();
	introduce(a, b);
	drop(TYPE RETIRE);
	transfer(a, b, SMALL);
	await_idle(a, b);
	drop(TYPE "{ " DATA ", " ACK ", " RETIRE " }");
	send = post_send(b, SMALL, 1);
	heard = node_stats(a).rx_pkts;
	drop(TYPE "{ " DATA ", " ACK " }");
	WAIT_UNTIL(node_stats(a).rx_pkts > heard);
	drop(NULL);
	AWAIT(&send->op);
	WAIT_UNTIL(!node_stats(b).peers);
}

/* It ends with a restart, which takes a query to confirm. */
static void encrypted(void)
{
	OK(setenv("FI_TERN_ENCRYPT", "on", true));
	PAIR(a, b, .job_key = JOB_KEY);
	struct op *ops = zeroed(3 * sizeof(*ops));
	struct name name = b->name;
	struct message *send;

	node_expose(b, zeroed(SMALL), SMALL, REMOTE_ACCESS, SECRET_KEY);
	POST(fi_trecv(b->ep, zeroed(SMALL), SMALL, NULL, FI_ADDR_UNSPEC, SECRET_TAG, 0, &ops[0]));
	POST(fi_tsend(a->ep, SECRET, sizeof(SECRET), NULL, a->peer, SECRET_TAG, &ops[1]));
	POST(fi_write(a->ep, SECRET, sizeof(SECRET), NULL, a->peer, 0, SECRET_KEY, &ops[2]));
	AWAIT_ALL(ops, 3);
	await_idle(a, b);
	drop(TYPE SEALED_GOODBYE);
	node_close(b);
	drop(NULL);
	OPEN(.name = name, .job_key = JOB_KEY);
	send = post_send(a, SMALL, 1);
	WAIT_UNTIL(send->op.done);
	/* That one may have failed, and the goodbye needs a connection. */
	send = post_send(a, SMALL, 1);
	AWAIT(&send->op);
	OK(setenv("FI_TERN_ENCRYPT", "off", true));
}

/* Only the setup crosses the network. */
static void shared_memory(void)
{
	OK(setenv("FI_TERN_SHM", "on", true));
	PAIR(a, b);

	transfer(a, b, SMALL);
}

int main(void)
{
	static void (*const scenes[])(void) = { keyed_job, bad_path,   restart,
						encrypted, retirement, shared_memory };

	if (!getenv("TERN_PRIVATE_NETWORK"))
		FAIL("this runs only in a private network");
	OK(setenv("FI_TERN_SHM", "off", true));
	OK(setenv("FI_TERN_ENCRYPT", "off", true));
	OK(setenv("FI_TERN_LINGER", "500", true));
	for (size_t i = 0; i < COUNT_OF(scenes); i++) {
		scenes[i]();
		while (open_nodes)
			node_close(open_nodes);
	}
	free_buffers();
	return 0;
}
