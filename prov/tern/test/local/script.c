#include "local/script.h"

#include <assert.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "local/state.h"

#define ITEMS 256
#define PAYLOAD_MAX (UINT64_C(1) << 20)
#define BUDGET_BYTES (3 * PAYLOAD_MAX) /* for each side, to keep a script short */
#define QUEUE_SLOTS 64
#define TIMEOUT_NS (10 * TERN_SECOND)

struct item {
	struct tern_tx_item tx;
	struct iovec iov[2];
	uint8_t head[1]; /* its index */
	uint32_t len;
	bool done; /* settled, or lost */

	/* As the other side sees it. */
	bool announced, seen_withdrawn;
	uint64_t arrived;
};

struct side {
	struct tern_link link;
	struct side *other;
	struct tern_transport *transport;
	struct tern_local *local;
	struct tern_channel_set *set;
	struct tern_channel *channel; /* NULL once closed */
	uint32_t awaited;	      /* answers */
	bool stopped;

	uint8_t datagrams[QUEUE_SLOTS][TERN_DATAGRAM_MIN], outgoing[TERN_DATAGRAM_MIN];
	struct tern_rx queue[QUEUE_SLOTS];
	uint32_t queued, taken;

	struct item items[ITEMS];
	uint32_t count, next_record; /* the latter as the other side sees it */
	uint64_t posted_bytes;
	uint32_t refusals;	  /* of so many records, from now on */
	struct item *to_withdraw; /* just before the other side's next single copy */
	/* Each byte lands at its place in source, so all transfers can share the room. */
	uint8_t landing[PAYLOAD_MAX + ITEMS];
};

static struct side sides[2];
static uint8_t source[PAYLOAD_MAX + ITEMS]; /* item i's payload starts at i */
static uint64_t clock_ns, random_state;
static bool scribbled;
static struct script_result *result;

/* The build gives these two, and process_vm_readv, other names. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	clock_ns += 50;
	now->tv_sec = (time_t)(clock_ns / TERN_SECOND);
	now->tv_nsec = (long)(clock_ns % TERN_SECOND);
	return 0;
}

int sched_yield(void)
{
	clock_ns += 10 * TERN_MS;
	return 0;
}

static uint64_t now_ns(void *context)
{
	return tern_clock_ns();
}

static uint64_t draw(void *context)
{
	random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return random_state ^ random_state >> 29;
}

/* The link: a queue at each side. */

static struct side *side_of(struct tern_link *link)
{
	return tern_container_of(link, struct side, link);
}

static bool link_reserve(struct tern_link *link, uint32_t size, struct tern_tx_batch *batch)
{
	*batch = (struct tern_tx_batch){ side_of(link)->outgoing, size, 1 };
	return true;
}

static void link_send(struct tern_link *link, struct tern_dest *dest, uint32_t count, uint32_t len)
{
	struct side *to = side_of(link)->other;
	uint32_t slot = to->queued % QUEUE_SLOTS;

	if (to->queued - to->taken == QUEUE_SLOTS - 1)
		return;
	memcpy(to->datagrams[slot], side_of(link)->outgoing, len);
	to->queue[slot] =
		(struct tern_rx){ to->datagrams[slot], len, TERN_RX_FROM, 0, link->name, 0 };
	to->queued++;
}

static void link_receive(struct tern_link *link, uint64_t time_ns, struct tern_rx_batch *batch)
{
	struct side *side = side_of(link);

	batch->items = &side->queue[side->taken % QUEUE_SLOTS];
	batch->count = side->taken != side->queued;
	side->taken += batch->count;
	batch->drained = side->taken == side->queued;
}

static bool link_import(struct tern_link *link, const void *name, size_t len,
			struct tern_addr *addr)
{
	*addr = side_of(link)->other->link.name;
	return true;
}

static void link_forget(struct tern_link *link, struct tern_dest *dest)
{
}

static const struct tern_link_ops link_ops = {
	.reserve = link_reserve,
	.send = link_send,
	.receive = link_receive,
	.import = link_import,
	.forget = link_forget,
};

/* The channel's user. */

static struct side *user_of(struct tern_active_channel *channel)
{
	return sides[0].channel && sides[0].channel->active == channel ? &sides[0] : &sides[1];
}

/* It copies even a damaged frame's payload, for the sanitizer's sake. */
static void take_payload(struct side *side, uint8_t id, uint64_t offset, const uint8_t *data,
			 size_t len)
{
	struct item *item = &side->other->items[id];

	if (data)
		memcpy(side->landing + id + offset, data, len);
	item->arrived += len;
	assert(scribbled || (item->announced && item->arrived <= item->tx.limit));
	assert(scribbled || !memcmp(side->landing + id + offset, source + id + offset, len));
}

static enum tern_verdict on_record(struct tern_active_channel *channel,
				   const struct tern_frame *frame)
{
	struct side *side = user_of(channel), *from = side->other;
	struct item *item;

	if (!frame->len) {
		assert(scribbled);
		return TERN_REJECTED;
	}
	if (side->refusals) {
		side->refusals--;
		result->refusals++;
		return TERN_LATER;
	}
	item = &from->items[frame->body[0]];
	assert(scribbled || !item->announced);
	if (!item->tx.urgent) {
		assert(scribbled || frame->body[0] >= from->next_record);
		from->next_record = frame->body[0] + 1;
	}
	item->announced = true;
	item->seen_withdrawn = frame->type & TERN_FRAME_WITHDRAWN;
	take_payload(side, frame->body[0], 0, frame->body + 1, frame->len - 1);
	result->records++;
	return TERN_TAKEN;
}

static bool in_range(const struct tern_bulk *bulk)
{
	return bulk->id < ITEMS && bulk->offset + bulk->len <= PAYLOAD_MAX;
}

static enum tern_verdict on_bulk(struct tern_active_channel *channel, const struct tern_bulk *bulk)
{
	struct side *side = user_of(channel);

	if (!in_range(bulk)) {
		assert(scribbled);
		return TERN_REJECTED;
	}
	if (bulk->withdrawn) {
		assert(scribbled || side->other->items[bulk->id].tx.withdrawn);
		side->other->items[bulk->id].seen_withdrawn = true;
	} else {
		take_payload(side, bulk->id, bulk->offset, bulk->data, bulk->len);
	}
	return TERN_TAKEN;
}

static size_t locate(struct tern_active_channel *channel, const struct tern_bulk *bulk,
		     struct iovec *pieces)
{
	size_t count = bulk->id % 4 ? 1 : TERN_LOCATE_MAX, each = bulk->len / count;
	uint8_t *to;

	if (!in_range(bulk))
		return 0;
	to = user_of(channel)->landing + bulk->id + bulk->offset;
	memset(to, 0, bulk->len);
	for (size_t i = 0; i < count; i++)
		pieces[i] = (struct iovec){ to + i * each, each };
	pieces[count - 1].iov_len += bulk->len % count;
	return count;
}

static void on_settled(struct tern_active_channel *channel, struct tern_tx_item *tx)
{
	struct item *item = tern_container_of(tx, struct item, tx);

	assert(!item->done && tern_tx_item_settled(tx));
	assert(scribbled || item->announced);
	assert(scribbled || item->arrived == tx->limit || item->seen_withdrawn);
	item->done = true;
}

static void on_lost(struct tern_active_channel *channel, const struct tern_cause *cause,
		    uint64_t unseen_after_ns)
{
	struct side *side = user_of(channel);

	assert(scribbled || side->other->stopped || cause->kind == TERN_CAUSE_PEER_CLOSED);
	for (; side->awaited; side->awaited--)
		tern_channel_stop_expecting(channel);
	result->losses += cause->kind != TERN_CAUSE_PEER_CLOSED;
	for (uint32_t i = 0; i < side->count; i++) {
		tern_tx_item_init(&side->items[i].tx);
		side->items[i].done = true;
	}
}

static void ignore_active(struct tern_active_channel *channel)
{
}

static void ignore_channel(void *context, struct tern_channel *channel)
{
}

static void ignore(void *context)
{
}

static const struct tern_channel_upcalls upcalls = {
	.record = on_record,
	.bulk = on_bulk,
	.locate = locate,
	.settled = on_settled,
	.lost = on_lost,
	.pinged = ignore_active,
	.added = ignore_channel,
	.activated = ignore_channel,
	.idle = ignore_active,
	.removed = ignore_channel,
	.all_idle = ignore,
};

static void open_side(uint8_t index, enum tern_single_copy single_copy)
{
	struct side *side = &sides[index];
	struct tern_transport_config transport = {
		.link = &side->link, .now_ns = now_ns, .random = draw, .peer_timeout_ns = TIMEOUT_NS
	};
	struct tern_local_config local = { draw, NULL, TIMEOUT_NS, single_copy, false };

	memset(side, 0, offsetof(struct side, landing));
	side->link = (struct tern_link){ .ops = &link_ops,
					 .name = { { index } },
					 .name_len = 1,
					 .max_datagram = TERN_DATAGRAM_MIN,
					 .rx_capacity_bytes = sizeof(side->datagrams) };
	side->other = &sides[!index];
	side->transport = tern_transport_open(&transport);
	assert(side->transport);
	side->local = tern_local_open(&local, side->transport);
	assert(side->local);
	side->set = tern_local_channels(side->local);
	side->set->ops->attach(side->set, &upcalls, side);
	side->channel = side->set->ops->get(side->set, &(struct tern_addr){ { !index } });
	assert(side->channel);
	tern_channel_hold(side->channel);
}

static void close_side(struct side *side)
{
	side->set->ops->detach(side->set);
	side->channel = NULL;
	tern_local_close(side->local);
	tern_transport_close(side->transport);
}

/* The steps. */

static struct tern_active_channel *activate(struct side *side)
{
	struct tern_active_channel *channel = tern_channel_activate(side->set, side->channel);

	assert(channel);
	return channel;
}

static void post(struct side *side, uint8_t size, uint8_t how)
{
	static const uint32_t sizes[] = { 0,	 8,	51,	52,	    300,   512,
					  513,	 1985,	5000,	8192,	    16384, 16385,
					  65536, 70000, 300000, PAYLOAD_MAX };
	uint32_t len = sizes[size % TERN_COUNT_OF(sizes)], first = how & 1 ? len / 3 : len;
	struct item *item;

	if (side->count == ITEMS || side->posted_bytes + len > BUDGET_BYTES)
		return;
	side->posted_bytes += len;
	item = &side->items[side->count];
	item->head[0] = side->count;
	item->len = len;
	item->iov[0] = (struct iovec){ source + side->count, first };
	item->iov[1] = (struct iovec){ source + side->count + first, len - first };
	item->tx = (struct tern_tx_item){ .head = item->head,
					  .head_len = sizeof(item->head),
					  .iov = item->iov,
					  .iov_count = 2,
					  .limit = how & 2 ? len / 2 : len,
					  .id = side->count++,
					  .type = TERN_FIRST_RECORD_TYPE };
	tern_tx_item_init(&item->tx);
	item->tx.single_copy = how & 4;
	if (how & 8 && how & 16)
		tern_channel_queue(activate(side), &item->tx, true);
	else
		tern_channel_post(activate(side), &item->tx, how & 8);
}

static void grant(struct side *side, struct item *item)
{
	if (!item->announced || item->tx.first_sent_ns == TERN_NEVER || item->tx.withdrawn ||
	    item->tx.limit == item->len)
		return;
	item->done = false;
	tern_channel_grant(activate(side), &item->tx, item->len);
}

static void withdraw(struct side *side, struct item *item)
{
	if (item->done)
		return;
	tern_channel_withdraw(side->channel->active, &item->tx);
	if (item->tx.first_sent_ns == TERN_NEVER) {
		tern_channel_unqueue(side->channel->active, &item->tx);
		item->done = true;
	}
}

static bool is_offered(const struct tern_pair *pair, const struct item *item)
{
	for (uint32_t i = pair->tx.oldest; i != pair->tx.newest; i++) {
		const struct tern_unacked *frame = &pair->unacked[i % TERN_UNACKED_SLOTS];

		if (frame->item == &item->tx && frame->kind == TERN_RING_PULL)
			return true;
	}
	return false;
}

/* The reader can be stopped here, past its last look at the frames, for longer than we wait. */
ssize_t process_vm_readv(pid_t pid, const struct iovec *to, unsigned long to_count,
			 const struct iovec *from, unsigned long from_count, unsigned long flags)
{
	bool must_fail = false;
	ssize_t copied;

	for (struct side *side = sides; side < sides + 2; side++) {
		struct tern_pair *pair =
			side->channel ? tern_pair_at(side->local, side->channel->slot) : NULL;

		if (scribbled || !side->to_withdraw || !pair || !pair->tx.ring ||
		    tern_ring_pulls(pair->tx.ring) % 2 == 0)
			continue;
		must_fail = is_offered(pair, side->to_withdraw);
		withdraw(side, side->to_withdraw);
		side->to_withdraw = NULL;
	}
	copied = syscall(SYS_process_vm_readv, pid, to, to_count, from, from_count, flags);
	assert(!must_fail || copied < 0);
	result->copies += copied > 0;
	result->stopped_copies += must_fail;
	return copied;
}

/* Writes go where they matter: the shared counts, and the frames about to be read. */
static void scribble(struct side *side, uint8_t where, uint8_t offset, uint8_t value)
{
	struct tern_pair *pair = tern_pair_at(side->local, side->channel->slot);
	size_t line;

	if (!pair || !pair->rx.ring)
		return;
	scribbled = true;
	line = (pair->rx.head.index + offset / TERN_LINE) % TERN_RING_LINES;
	if (where % 4 == 0)
		((uint8_t *)pair->rx.ring)[where / 4 % 5 * 2 * TERN_LINE + offset % 32] = value;
	else if (where % 16 == 1)
		((uint8_t *)pair->doorbell)[offset] = value;
	else
		((uint8_t *)&pair->rx.ring->lines[line])[offset % TERN_LINE] = value;
}

static bool all_done(void)
{
	for (const struct side *side = sides; side < sides + 2; side++)
		for (uint32_t i = 0; i < side->count; i++)
			if (!side->items[i].done)
				return false;
	return true;
}

/* As a program would, each side sleeps until a datagram comes or its time is due. */
static void finish(void)
{
	uint64_t deadline_ns = clock_ns + (scribbled ? 4 * TIMEOUT_NS : TERN_SECOND);
	uint64_t due_ns[2] = { 0 };

	sides[0].refusals = sides[1].refusals = 0;
	while (!all_done()) {
		bool slept = true;

		for (int i = 0; i < 2; i++) {
			struct tern_channel_set *set = sides[i].set;

			if (sides[i].taken == sides[i].queued && clock_ns < due_ns[i])
				continue;
			slept = false;
			due_ns[i] = set->ops->progress(set) || !set->ops->arm(set)
					    ? 0
					    : set->ops->due_ns(set);
		}
		if (slept)
			clock_ns = tern_min(due_ns[0], due_ns[1]);
		else if (scribbled)
			clock_ns += 10 * TERN_MS; /* or waiting out the timeout would take long */
		assert(clock_ns < deadline_ns);
	}
}

static void take_step(const uint8_t step[4], bool may_scribble)
{
	struct side *side = &sides[step[0] & 1];
	struct item *item =
		side->count ? &side->items[side->count - 1 - step[1] % 8 % side->count] : NULL;
	int kind = step[0] >> 1 & 15;

	if (kind == 0) {
		for (int i = 0; i <= step[3] % 32; i++)
			post(side, step[1] % 11, step[2]);
	} else if (kind < 5) {
		post(side, step[1], step[2]);
	} else if (kind < 9) {
		side->set->ops->progress(side->set);
	} else if (kind == 9) {
		side->set->ops->arm(side->set);
	} else if (kind == 10) {
		clock_ns += step[1] * (step[2] % 8 ? 8 * TERN_US : TERN_MS / 4);
	} else if (kind == 11) {
		side->refusals = step[1] % 2;
	} else if (kind == 12 && item) {
		grant(side, item);
	} else if (kind == 13 && step[2] % 4 == 0) {
		side->to_withdraw = item;
	} else if (kind == 13 && item) {
		withdraw(side, item);
	} else if (kind == 14) {
		side->set->ops->flush(side->set);
	} else if (kind == 15 && may_scribble) {
		scribble(side, step[1], step[2], step[3]);
	}
}

static void start(struct script_result *sums)
{
	if (!clock_ns)
		for (size_t i = 0; i < sizeof(source); i++)
			source[i] = draw(NULL) >> 32 | 1;
	clock_ns = TERN_SECOND;
	random_state = 1;
	scribbled = false;
	result = sums;
}

void script_run(const uint8_t *steps, size_t size, bool may_scribble, struct script_result *sums)
{
	if (size < 4)
		return;
	start(sums);
	open_side(0, steps[0] % 3);
	open_side(1, steps[1] % 3);
	if (steps[2] % 4) {
		post(&sides[0], 0, 0);
		finish();
	}
	for (size_t at = 4; at + 4 <= size; at += 4)
		take_step(steps + at, may_scribble);
	finish();
	close_side(&sides[0]);
	close_side(&sides[1]);
}

uint32_t script_time_out(uint32_t post_at_percent)
{
	struct script_result sums = { 0 };
	struct side *side = &sides[0];
	uint32_t percent = 0;

	start(&sums);
	open_side(0, TERN_SINGLE_COPY_OFF);
	open_side(1, TERN_SINGLE_COPY_OFF);
	post(side, 0, 0);
	finish();
	tern_channel_expect_answer(activate(side));
	side->awaited++;
	side->other->stopped = true;
	for (; !sums.losses && percent < 1000; percent++) {
		if (percent == post_at_percent)
			post(side, 0, 0);
		clock_ns += TIMEOUT_NS / 100;
		side->set->ops->progress(side->set);
	}
	close_side(&sides[0]);
	close_side(&sides[1]);
	return percent;
}
