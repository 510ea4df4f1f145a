/*
 * Work that posts operations. It is asked for inside callbacks, which may not post, and so waits
 * here for whoever called the engine. That caller runs the tasks before it lets go of its lock.
 */
#pragma once
#include "util/list.h"

struct tern_task {
	struct tern_list link;
	void (*run)(struct tern_task *task);
};

struct tern_tasks {
	struct tern_list ready;
	struct tern_list stalled; /* met a limit or had no memory: to be retried after a round */
	bool running;
};

static inline void tern_tasks_init(struct tern_tasks *tasks)
{
	tern_list_init(&tasks->ready);
	tern_list_init(&tasks->stalled);
	tasks->running = false;
}

static inline void tern_task_init(struct tern_task *task, void (*run)(struct tern_task *task))
{
	tern_list_init(&task->link);
	task->run = run;
}

static inline void tern_task_cancel(struct tern_task *task)
{
	tern_list_remove(&task->link);
}

static inline void tern_task_schedule(struct tern_tasks *tasks, struct tern_task *task)
{
	tern_task_cancel(task);
	tern_list_append(&tasks->ready, &task->link);
}

static inline void tern_task_stall(struct tern_tasks *tasks, struct tern_task *task)
{
	tern_task_cancel(task);
	tern_list_append(&tasks->stalled, &task->link);
}

static inline bool tern_tasks_ready(const struct tern_tasks *tasks)
{
	return !tern_list_empty(&tasks->ready) && !tasks->running;
}

static inline bool tern_tasks_stalled(const struct tern_tasks *tasks)
{
	return !tern_list_empty(&tasks->stalled);
}

static inline void tern_tasks_retry(struct tern_tasks *tasks)
{
	while (tern_unlikely(tern_tasks_stalled(tasks)))
		tern_list_append(&tasks->ready, tern_list_shift(&tasks->stalled));
}

static inline void tern_tasks_move_all(struct tern_tasks *from, struct tern_tasks *to)
{
	tern_tasks_retry(from);
	while (!tern_list_empty(&from->ready))
		tern_list_append(&to->ready, tern_list_shift(&from->ready));
}

/* Runs the ready tasks in order, and those that they schedule. Afterwards, flush their engines. */
static inline void tern_tasks_run(struct tern_tasks *tasks)
{
	tasks->running = true;
	while (!tern_list_empty(&tasks->ready)) {
		struct tern_task *task =
			tern_container_of(tern_list_shift(&tasks->ready), struct tern_task, link);

		task->run(task);
	}
	tasks->running = false;
}
