/* All that the transport takes from the world around it. */
#pragma once
#include "link/link.h"

struct tern_transport_config {
	struct tern_link *link;		   /* already bound; outlives the transport */
	uint64_t (*now_ns)(void *context); /* monotonic */
	uint64_t (*random)(void *context); /* not guessable from outside */
	void *context;
	uint64_t peer_timeout_ns; /* silence after which a peer is dead; 0 is never */
	uint64_t idle_timeout_ns; /* rest after which a connection is retired; 0 is never */
	uint64_t linger_ns;	  /* how long closing waits for acks */
	const void *key;	  /* the job key, read only while opening; sodium_init has run */
	size_t key_len;		  /* 0: no key */
};
