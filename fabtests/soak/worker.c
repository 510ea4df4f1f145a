/*
 * Keeps a few checked operations going to random peers, and serves theirs. An operation may fail
 * only if its peer was killed; whatever succeeds must be exactly right.
 */
#include <malloc.h>
#include <poll.h>
#include <string.h>

#include "harness/memory.h"
#include "harness/op.h"
#include "harness/pattern.h"
#include "soak/soak.h"

#define LANES 4 /* a lane runs one operation at a time */
#define RECEIVES_POSTED 6
#define MAX_LEN (256 * KIB)
#define NAP_MS 20

/* After a restart, how long operations may still fail with the old connection. */
#define GRACE_MS (5 * short_timeout_ms())

/* Each lane of each peer has its own part of every worker's memory. */
struct area {
	uint64_t tickets;
	char bytes[MAX_LEN];
};

enum step {
	IDLE,
	SEND,
	WRITE,
	READ_BACK,
	FETCH_ADD,
	RECEIVE
};

struct lane {
	struct op op; /* first, so that the context is the lane */
	enum step step;
	int peer;
	uint32_t peer_life;
	bool peer_was_settled;
	int64_t began_ms;
	size_t len;
	uint64_t seed, ticket;
	/* What each peer's counter must hold, if its life is still the one noted. */
	struct {
		uint32_t life;
		uint64_t next;
	} tickets[WORKERS];
	char *buf;
};

/* A message's tag is its seed: sender, sender's life, and its number towards this receiver. */
#define TAG(sender, life, number) ((uint64_t)(sender) << 56 | (uint64_t)(life) << 36 | (number))
#define SENDER_OF(tag) ((tag) >> 56)

static struct {
	struct board *board;
	struct slot *slot;
	struct node *node;
	int index;
	uint32_t life; /* the slot's moves on just before we are killed */
	uint64_t draws;
	uint64_t sent[WORKERS];
	struct lane lanes[LANES], receives[RECEIVES_POSTED];
	size_t oldest_receive;
	uint64_t last_tags[WORKERS];
} self;

static uint64_t draw(uint64_t bound)
{
	return scramble(self.draws++) % bound;
}

static size_t len_of(uint64_t seed)
{
	static const size_t limits[] = { 16, 128, 128, 1500, 1500, 9000, 64 * KIB, MAX_LEN };

	return scramble(seed) % (limits[scramble(~seed) % COUNT_OF(limits)] + 1);
}

static bool settled(const struct slot *slot)
{
	return slot->ready && (slot->life == 1 || now_ms() - slot->ready_ms > GRACE_MS);
}

static uint64_t area_offset(const struct lane *lane)
{
	return (self.index * LANES + (lane - self.lanes)) * sizeof(struct area);
}

static ssize_t post(struct lane *lane)
{
	static const uint64_t one = 1;
	uint64_t bytes = area_offset(lane) + offsetof(struct area, bytes);
	struct fid_ep *ep = self.node->ep;

	switch (lane->step) {
	case SEND:
		return fi_tsend(ep, lane->buf, lane->len, NULL, lane->peer, lane->seed, lane);
	case WRITE:
		return fi_write(ep, lane->buf, lane->len, NULL, lane->peer, bytes, lane->peer_life,
				lane);
	case READ_BACK:
		return fi_read(ep, lane->buf, lane->len, NULL, lane->peer, bytes, lane->peer_life,
			       lane);
	default:
		return fi_fetch_atomic(ep, &one, 1, NULL, &lane->ticket, NULL, lane->peer,
				       area_offset(lane), lane->peer_life, FI_UINT64, FI_SUM, lane);
	}
}

static void begin(struct lane *lane)
{
	static const enum step steps[] = { SEND, SEND, WRITE, FETCH_ADD };
	const struct slot *peer;

	lane->peer = (int)((self.index + 1 + draw(WORKERS - 1)) % WORKERS);
	peer = &self.board->slots[lane->peer];
	lane->peer_life = peer->life;
	lane->peer_was_settled = settled(peer);
	lane->began_ms = now_ms();
	lane->step = steps[draw(COUNT_OF(steps))];
	lane->seed = lane->step == SEND ? TAG(self.index, self.life, ++self.sent[lane->peer])
					: draw(UINT64_MAX);
	lane->len = lane->step == FETCH_ADD ? sizeof(lane->ticket) : len_of(lane->seed);
	pattern_fill(lane->buf, lane->len, lane->seed);
	POST(post(lane));
}

static void check_ticket(struct lane *lane, bool succeeded)
{
	__typeof__(&lane->tickets[0]) known = &lane->tickets[lane->peer];

	if (succeeded && known->life == lane->peer_life)
		CHECK_EQ(lane->ticket, known->next);
	known->life = succeeded ? lane->peer_life : 0;
	known->next = lane->ticket + 1;
}

static void finish(struct lane *lane, const struct op *result)
{
	enum step step = lane->step;

	lane->step = IDLE;
	if (step == FETCH_ADD)
		check_ticket(lane, !result->entry.err);
	if (result->entry.err) {
		if (lane->peer_was_settled && self.board->slots[lane->peer].life == lane->peer_life)
			FAIL("worker %d: step %d to live worker %d failed: %s", self.index, step,
			     lane->peer, result->error_text);
		self.slot->failed++;
		return;
	}
	self.slot->succeeded++;
	self.slot->bytes += lane->len;
	if (step == READ_BACK)
		CHECK_PATTERN(lane->buf, lane->len, lane->seed);
	/* No resend may read a buffer that has completed. */
	memset(lane->buf, 0, lane->len);
	if (step == WRITE) {
		lane->step = READ_BACK;
		POST(post(lane));
	}
}

static void post_receive(struct lane *receive)
{
	receive->step = RECEIVE;
	receive->op.done = false;
	POST(fi_trecv(self.node->ep, receive->buf, MAX_LEN, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX,
		      receive));
}

static void check_message(const struct lane *receive)
{
	const struct fi_cq_err_entry *entry = &receive->op.entry;
	uint64_t sender = SENDER_OF(entry->tag);

	CHECK_THAT(sender, <, WORKERS);
	const struct slot *slot = &self.board->slots[sender];

	if (entry->err) {
		if (entry->tag > TAG(sender, slot->life, 0))
			FAIL("worker %d: a message of live worker %d failed: %s", self.index,
			     (int)sender, receive->op.error_text);
		return;
	}
	CHECK_EQ(receive->op.source, sender);
	CHECK_EQ(entry->len, len_of(entry->tag));
	CHECK_PATTERN(receive->buf, entry->len, entry->tag);
	CHECK_THAT(entry->tag, >, self.last_tags[sender]);
	/* Numbers are missing only where sends failed, which takes a death on one side. */
	if (self.life == 1 && slot->life == 1 && self.last_tags[sender])
		CHECK_EQ(entry->tag, self.last_tags[sender] + 1);
	self.last_tags[sender] = entry->tag;
}

/* Receives match in the order they were posted, so that is the order to check them in. */
static void take_messages(void)
{
	while (self.receives[self.oldest_receive].op.done) {
		check_message(&self.receives[self.oldest_receive]);
		post_receive(&self.receives[self.oldest_receive]);
		self.oldest_receive = (self.oldest_receive + 1) % RECEIVES_POSTED;
	}
}

static void sleep_and_serve(void)
{
	struct pollfd cq = { .events = POLLIN };
	struct fid *object = &self.node->cq->fid;
	struct op result;

	OK(fi_control(object, FI_GETWAIT, &cq.fd));
	if (fi_trywait(self.node->fabric, &object, 1) == 0)
		poll(&cq, 1, NAP_MS);
	while (read_entry(self.node, &result)) {
		struct lane *lane = result.entry.op_context;

		CHECK(lane && lane->step != IDLE);
		if (lane->step == RECEIVE)
			dispatch(&result);
		else
			finish(lane, &result);
	}
	take_messages();
}

/* True while any lane is busy. */
static bool tend_lanes(void)
{
	bool busy = false;

	for (struct lane *lane = self.lanes; lane < self.lanes + LANES; lane++) {
		if (lane->step == IDLE && !self.board->finishing)
			begin(lane);
		if (lane->step != IDLE && now_ms() - lane->began_ms > patience_ms())
			FAIL("worker %d: step %d to worker %d hangs", self.index, lane->step,
			     lane->peer);
		busy |= lane->step != IDLE;
	}
	return busy;
}

static void report_health(void)
{
	if (now_ms() - self.slot->alive_ms < 100)
		return;
	/* Otherwise what a burst has freed would stay resident. */
	malloc_trim(0);
	self.slot->heap_bytes = heap_bytes();
	self.slot->resident_bytes = status_bytes("VmRSS");
	self.slot->alive_ms = now_ms();
}

static void *resident(size_t len)
{
	return memset(patterned(len, 0), 0, len);
}

static void set_up(void)
{
	const size_t areas_len = WORKERS * LANES * sizeof(struct area);

	self.node = OPEN(.caps = FI_SOURCE, .wait_obj = FI_WAIT_FD, .attention = PROGRESS_ONLY,
			 .name = self.slot->name);
	/* With its life as the key, what was meant for an earlier life is refused. */
	node_expose(self.node, resident(areas_len), areas_len, REMOTE_ACCESS, self.life);
	if (!self.slot->name.len) {
		self.slot->name = self.node->name;
		self.board->named++;
	}
	self.slot->ready_ms = now_ms();
	self.slot->ready = true;
	WAIT_UNTIL(self.board->named == WORKERS);
	for (int i = 0; i < WORKERS; i++)
		CHECK_EQ(node_insert(self.node, &self.board->slots[i].name), i);
	for (int i = 0; i < LANES; i++)
		self.lanes[i].buf = resident(MAX_LEN);
	for (int i = 0; i < RECEIVES_POSTED; i++) {
		self.receives[i].buf = resident(MAX_LEN);
		post_receive(&self.receives[i]);
	}
}

void work(struct board *board, int index)
{
	bool drained = false;

	self.board = board;
	self.index = index;
	self.slot = &board->slots[index];
	self.life = self.slot->life;
	self.draws = TAG(index, self.life, 0);
	set_up();
	while (board->drained < WORKERS) {
		if (!tend_lanes() && !drained) {
			drained = true;
			board->drained++;
		}
		sleep_and_serve();
		report_health();
	}
	node_close(self.node);
	free_buffers();
}
