#include "progress/link_guard.h"

static const struct tern_link_ops *defer_cancel(const struct tern_link *link)
{
	const struct tern_link_guard *guard =
		tern_container_of(link->ops, struct tern_link_guard, ops);

	tern_lock_defer_cancel(guard->lock);
	return guard->inner;
}

static bool guarded_reserve(struct tern_link *link, uint32_t size, struct tern_tx_batch *batch)
{
	return defer_cancel(link)->reserve(link, size, batch);
}

static void guarded_send(struct tern_link *link, struct tern_dest *dest, uint32_t count,
			 uint32_t last_size)
{
	defer_cancel(link)->send(link, dest, count, last_size);
}

static void guarded_receive(struct tern_link *link, uint64_t now_ns, struct tern_rx_batch *batch)
{
	defer_cancel(link)->receive(link, now_ns, batch);
}

static void guarded_forget(struct tern_link *link, struct tern_dest *dest)
{
	defer_cancel(link)->forget(link, dest);
}

static bool guarded_arm(struct tern_link *link)
{
	return defer_cancel(link)->arm(link);
}

void tern_link_guard_install(struct tern_link_guard *guard, struct tern_link *link,
			     struct tern_lock *lock)
{
	*guard = (struct tern_link_guard){ .ops = *link->ops, .inner = link->ops, .lock = lock };
	guard->ops.reserve = guarded_reserve;
	guard->ops.send = guarded_send;
	guard->ops.receive = guarded_receive;
	guard->ops.forget = guarded_forget;
	guard->ops.arm = guarded_arm;
	link->ops = &guard->ops;
}
