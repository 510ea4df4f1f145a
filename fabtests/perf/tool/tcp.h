/* The TCP sockets of the control connection. */
#pragma once
#include <stdint.h>
#include <sys/socket.h>

/* A NULL host listens on every address, IPv4 and IPv6. */
int tcp_listen(const char *host, const char *port);
int tcp_accept(int listener);

/* Keeps trying for `timeout_ns`, since the server may be about to start. */
int tcp_connect(const char *host, const char *port, uint64_t timeout_ns);

/* An IPv4 address comes back as one, also from an IPv6 socket. */
void tcp_local_address(int fd, struct sockaddr_storage *address);
