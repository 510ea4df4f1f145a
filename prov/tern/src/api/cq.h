/* Completion queues. Reading one makes progress on its lane, and helps the domain's others. */
#pragma once
#include "api/domain.h"
#include "api/profile.h"
#include "api/wait.h"

struct tern_cq {
	struct fid_cq fid;
	struct tern_domain *domain;
	struct tern_completion_queue queue;
	enum fi_cq_format format;
	uint32_t nonempty_reads; /* reads that found entries waiting */
	uint32_t signals;	 /* calls of fi_cq_signal so far */
	bool signal_pending;	 /* the last signal has not yet ended a wait */
	size_t users;
	struct tern_wait_obj wait;
	char err_data[TERN_ERR_DATA_MAX], err_text[TERN_ERR_DATA_MAX];
};

int tern_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid,
		 void *context);

static inline struct tern_cq *tern_cq_of(struct fid *fid)
{
	return tern_container_of(fid, struct tern_cq, fid.fid);
}

int tern_cq_trywait(struct tern_cq *cq);
