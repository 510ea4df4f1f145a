/*
 * The two sides. After a greeting and an exchange of names, the client sends "test" lines, each of
 * which the server closes with "done"; then "end", which it answers with "note" lines and "bye".
 */
#pragma once
#include "tool/options.h"

/* The greeting's first word. The number changes whenever two versions could not work together. */
#define SESSION_GREETING "tern-perf/1"

/* Opens the endpoint, on the control connection's interface if it can, and meets the peer. */
void session_open(struct session *session, struct fabric_config config);
void session_close(struct session *session);

int client_main(const struct options *options);
int server_main(const struct options *options);
