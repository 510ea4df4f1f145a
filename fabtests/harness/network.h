/* The network that a test runs in. */
#pragma once
#include "harness/node.h"

/* The link that the environment chooses. */
bool link_is_udp(void);
bool link_is_verbs(void);
bool link_is_ip(void); /* udp, or a core over UDP */

/* Moves the process to a new network namespace that has only loopback. False if it may not. */
bool enter_own_network(void);

/* The rest is for OWN_NETWORK tests. */

/* Runs a command, which must succeed. The test is skipped if the program is not installed. */
void shell(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Drops the packets that meet an nftables match at a hook ("input", "output"), until healed. */
void drop_packets(const char *hook, const char *match);
void heal_network(void);

/*
 * Makes a second host at the far end of a veth, on which every packet crosses on its own. Both ends
 * are eth0. What is opened, started or run between go_far and come_back lives on that host.
 */
void add_far_host(int near_mtu, int far_mtu);
void go_far(void);
void come_back(void);

/* How many IP fragments this host has made. */
long fragments_made(void);

unsigned int port_of(const struct name *name);

/* The descriptor of the node's UDP socket, or -1 if this process has none with that name. */
int socket_of(const struct name *name);
