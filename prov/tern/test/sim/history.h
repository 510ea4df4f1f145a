/* The faults that each host has been through, and so which errors are justified. */
#pragma once
#include "sim/process.h"

void sim_history_open(void);

void sim_history_started(const struct sim_process *process);
void sim_history_ending(const struct sim_host *host, enum sim_life how);

/* The host cannot hear or answer for this long, from now. */
void sim_history_outage(const struct sim_host *host, uint64_t duration_ns);

/* The host seems to speak another version of the protocol. */
void sim_history_other_version(const struct sim_host *host);

/* Cuts a host off from the network, in one direction or both. */
void sim_partition(struct sim_host *host, uint64_t duration_ns, bool deaf, bool mute);

/* A partition in which datagrams for the host take up their senders' buffers. */
void sim_switch_off(struct sim_host *host, uint64_t duration_ns);

/* The host's firewall rejects all that comes. */
void sim_reject(struct sim_host *host, uint64_t duration_ns);

/* The host may run out of room for good. */
void sim_history_out_of_room(const struct sim_host *host);

/* Whether a process on the host ended at or after that time, or there is none. */
bool sim_history_ended_since(const struct sim_host *host, uint64_t since_ns);

/* Whether a fault explains that what process began at since_ns failed with this kind of cause. */
bool sim_history_justifies(const struct sim_process *process, const struct sim_host *peer,
			   uint64_t since_ns, enum tern_cause_kind kind);

/* Whether a fault explains any failure of the connection. */
bool sim_history_troubled(const struct sim_process *process, const struct sim_host *peer,
			  uint64_t since_ns);

/* Whether the host's processes have another job key, or only one of the two will encrypt. */
bool sim_history_keys_differ(const struct sim_process *process, const struct sim_host *peer);
