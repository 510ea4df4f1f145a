/* Shorthand for tests that stage one situation in a simulated world. Hosts go by their index. */
#pragma once
#include "sim/job.h"
#include "sim/sim.h"

#define SIM_KIB ((size_t)1024)
#define SIM_MIB (1024 * SIM_KIB)

struct sim_host *sim_host(uint32_t index);

/* The host's process, which must exist. */
struct sim_process *sim_at(uint32_t index);

/* config may be NULL, for the defaults. */
struct sim_process *sim_start(uint32_t index, const struct sim_process_config *config);
void sim_start_all(const struct sim_process_config *config);

/* sim_open, with a default process on each host. */
void sim_open_running(uint32_t host_count);

/* A tagged send or receive with tag 0 that must be accepted. */
struct sim_op *sim_offer(uint32_t from, uint32_t to, size_t len);
struct sim_op *sim_expect(uint32_t at, size_t len);

/* Runs until the operation ends, as it must, and returns its error. */
int sim_await(const struct sim_op *op);

/* Moves count messages, all posted at once, and returns how long that took. None may fail. */
uint64_t sim_move(uint32_t from, uint32_t to, size_t len, size_t count);

/* Starts one message, and returns once about a quarter of it has been sent. */
void sim_move_partly(uint32_t from, uint32_t to, struct sim_op **send, struct sim_op **receive);

/* Runs until the network has carried this many more bytes. */
void sim_run_for_bytes(uint64_t bytes);

/* What one process knows of a peer, which it must have. */
struct tern_peer_stats sim_peer_stats(uint32_t at, uint32_t peer);
struct tern_transport_stats sim_transport_stats(uint32_t at);
