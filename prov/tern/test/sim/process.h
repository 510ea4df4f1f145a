/*
 * An application with one engine. It sleeps unless a datagram arrives or tern_engine_due_ns says
 * so, which turns a forgotten timer into a hang.
 */
#pragma once
#include "ops/address_book.h"
#include "sim/cipher.h"
#include "sim/directory.h"
#include "sim/link.h"
#include "transport/transport.h"

struct sim_process_config {
	struct sim_link_traits link;
	struct sim_cpu cpu;
	uint64_t peer_timeout_ns, idle_timeout_ns, linger_ns;
	uint64_t keepalive_ns;
	bool keepalive_to_all;
	uint8_t paths;
	uint64_t unexpected_limit_bytes, min_multi_recv;
	uint64_t caps;
	const char *key; /* or NULL */
	uint8_t ciphers; /* a bit for each that it has, if it has a key */
	bool must_encrypt;
	uint64_t clock_ns; /* what its clock shows at the start */
	int32_t clock_drift_ppm;
	uint64_t latency_ns; /* it wakes up to this much late */
	uint8_t contexts;    /* see struct sim_directory; the same in a whole world */
	bool has_inbox;	     /* its receives go to a shared context */
	bool knows_nobody;   /* its address vector starts empty */
};

enum sim_life {
	SIM_RUNNING,
	SIM_CLOSING,
	SIM_CLOSED,
	SIM_CRASHED,
};

struct sim_process {
	struct sim_host *host;
	struct sim_process_config config;
	enum sim_life life;
	struct tern_engine *engine;
	struct tern_engine *inbox; /* or NULL */
	struct tern_address_book book;
	struct tern_transport *transport;
	struct tern_domain_state domain;
	struct tern_regions region_table;
	struct sim_link link;
	struct sim_directory directory;
	struct tern_completion_queue queue;
	struct tern_counter counters[TERN_COUNT_ROLES];

	/* Takes each completion. The default checks it against the ledger. */
	void (*on_entry)(struct sim_process *process, const struct tern_completion *entry);
	uint32_t deaths; /* that the engine reported */

	struct sim_event wake;
	uint64_t clock_offset_ns, paused_until_ns, closing_since_ns;
	uint32_t idle_wakes;
	uint64_t woke_at_ns;
	uint32_t
		fenced_off_from; /* the first operation that closing may have left behind a fence */
	bool lingered_out;	 /* closing took so long that it may have given up */

	struct tern_list pending, regions;
	struct tern_list
		completed_early; /* with FI_INJECT_COMPLETE: they may yet fail as injects */
	uint64_t perhaps_uncounted[TERN_COUNT_ROLES]; /* errors that may be theirs */
	uint64_t posted[TERN_COUNT_ROLES], failed[TERN_COUNT_ROLES];
	struct sim_receive *first_receive, *last_receive;
	struct sim_stream *stream;
	struct sim_process *next;
};

/* Every process of this world, dead or alive, newest first. */
extern struct sim_process *sim_processes;

/* The time that peers have been active, added up over all processes. */
extern uint64_t sim_active_peer_ns;

/* The product's defaults, on a link like the udp one. */
struct sim_process_config sim_process_defaults(void);

/* NULL if an allocation failed. */
struct sim_process *sim_process_start(struct sim_host *host,
				      const struct sim_process_config *config);

/* The host's process, if it has one. */
struct sim_process *sim_process_on(const struct sim_host *host);

/* The engine that takes its receives. */
static inline struct tern_engine *sim_process_receiver(const struct sim_process *process)
{
	return process->inbox ? process->inbox : process->engine;
}

/* Whether it can make calls now: not paused, closing or gone. */
bool sim_process_awake(const struct sim_process *process);

/* Call after every call on the engine: reads its completions and sets its alarm. */
void sim_process_poll(struct sim_process *process);

void sim_process_pause(struct sim_process *process, uint64_t duration_ns);

/* Closes the transmit side, as closing a context does, and opens it again. */
void sim_process_reopen_tx(struct sim_process *process);

void sim_process_close(struct sim_process *process);
void sim_process_crash(struct sim_process *process);

struct tern_engine_stats sim_process_stats(const struct sim_process *process);
struct tern_transport_stats sim_process_transport_stats(const struct sim_process *process);
