/* What the link tests share: links on loopback, numbered datagrams, the log, private networks. */
#pragma once
#include <criterion/criterion.h>

#include "link/device.h"

#define MAX_IDS 8192
#define MIN_DATAGRAM 4 /* its length and its id */

/* Each assertion that passes costs a message to the runner, so loops assert only on failure. */
#define REQUIRE(condition, ...)                                                                    \
	do {                                                                                       \
		if (!(condition))                                                                  \
			cr_assert_fail(__VA_ARGS__);                                               \
	} while (0)

#define IPV4 "127.0.0.1"
#define IPV6 "::1"

#define ON_BOTH_FAMILIES(suite, name)                                                              \
	static void name(const char *host);                                                        \
	Test(suite, name##_ipv4)                                                                   \
	{                                                                                          \
		name(IPV4);                                                                        \
	}                                                                                          \
	Test(suite, name##_ipv6)                                                                   \
	{                                                                                          \
		name(IPV6);                                                                        \
	}                                                                                          \
	static void name(const char *host)

/* An open link, and what it has received. Every datagram's bytes are checked on arrival. */
struct node {
	struct tern_device device;
	struct tern_link_domain *domain;
	struct tern_link *link;
	struct tern_dest dest; /* the destination that one other node uses to send here */

	uint32_t total, empty, congested, closed_ports;
	uint16_t order[2 * MAX_IDS]; /* the ids, as they came */
	uint8_t copies[MAX_IDS];
	uint16_t sizes[MAX_IDS];
	struct tern_rx last; /* its data lasts until the next poll */
};

struct tern_link_settings settings_for(enum tern_link_choice choice, const char *iface);

/*
 * The best device. If there is none, as on a host without IPv6 or RDMA, skips the test with this
 * reason, or fails it if that is NULL.
 */
struct tern_device device_or_skip(const struct tern_link_settings *settings, const char *reason);

struct tern_link_settings udp_settings_or_skip(const char *host);

struct node *node_open(const struct tern_link_settings *settings);
void node_close(struct node *node);

/* For a suite's .fini. */
void close_nodes(void);

void write_datagram(uint8_t *buf, uint32_t id, uint32_t size);

/* Sends ids from first_id on, all of size bytes but the last. Waits for room as needed. */
void send_run(struct node *from, struct tern_dest *to, uint32_t first_id, uint32_t count,
	      uint32_t size, uint32_t last_size);
void send_one(struct node *from, struct node *to, uint32_t id, uint32_t size);

/* One receive call at this time, whose datagrams are neither checked nor counted. */
struct tern_rx_batch receive_at(struct node *node, uint64_t now_ns);

/* One receive call. */
struct tern_rx_batch node_poll(struct node *node);

/* Polls both until *counter, a field of one of them, reaches the goal. */
void await_count(struct node *a, struct node *b, const uint32_t *counter, uint32_t goal);

/* Polls both until to has total datagrams, and checks that no more follow at once. */
void await_total(struct node *from, struct node *to, uint32_t total);
void expect_each_once(const struct node *node, uint32_t count);

/* Sends until from's udp link dedicates a socket to the peer, then resets the peer's counts. */
void make_busy_peer(struct node *from, struct node *to);

/* Call in a loop that waits: fails the test once it has run for too long. */
void be_patient(void);

bool is_readable(int fd, int timeout_ms);

/* How many warnings so far contain this text. */
unsigned warnings_with(const char *text);

/* Moves the test to a network with only loopback, or skips it. */
void enter_private_network(void);

/* Runs ip(8) with these arguments. */
void ip(const char *arguments);

#if TERN_HAVE_VERBS
#include "link/verbs/verbs.h"

static inline struct tern_neighbours *neighbours_of(const struct node *node)
{
	return &tern_container_of(node->domain, struct tern_verbs_domain, base)->neighbours;
}
#endif
