/* What many messages cost: a flood that nobody has asked for, and a long queue of receives. */
#include <inttypes.h>
#include <stdio.h>

#include "bench/scale.h"
#include "common/fail.h"

#define SMALL_SIZE 64
#define LARGE_SIZE (1 << 20)
#define LARGE_PER_200K_SMALL 2048 /* 2 GiB */
#define RECEIVE_WINDOW 64
#define REFUSED_NS NS_PER_S /* a sender that has been refused this long has offered all it can */
#define MATCHING_TRIES 3

struct flood {
	struct pair pair;
	uint64_t total, large;
};

/* The large messages are spread evenly among the small ones. */
static size_t size_of(const struct flood *flood, uint64_t number)
{
	bool large =
		(number + 1) * flood->large / flood->total > number * flood->large / flood->total;

	return large ? LARGE_SIZE : SMALL_SIZE;
}

/* Each message's tag is its number. */
static void offer(struct flood *flood)
{
	struct pair *pair = &flood->pair;
	bool announced = false;
	struct slots slots;

	slots_open(&slots, &pair->fabric, flood->total, LARGE_SIZE, 0);
	control_expect(&pair->control, "go");
	for (uint64_t number = 0; number < flood->total; number++) {
		struct slot *slot = slots_take(&slots);
		uint64_t deadline_ns = now_ns() + REFUSED_NS;
		ssize_t ret;

		while ((ret = slot_try_send(slot, size_of(flood, number), pair->peer, number))) {
			transfer_retry(&pair->fabric, ret, "sending");
			if (!announced && now_ns() > deadline_ns) {
				control_send(&pair->control, "offered %" PRIu64, number);
				announced = true;
			}
		}
	}
	if (!announced) {
		scale_settle(&pair->fabric);
		control_send(&pair->control, "offered %" PRIu64, flood->total);
	}
	slots_close(&slots);
	control_receive(&pair->control);
}

static void receive_in_order(const struct flood *flood, struct slots *slots)
{
	for (uint64_t posted = 0, received = 0; received < flood->total; received++) {
		struct slot *slot;

		while (slots->idle && posted < flood->total) {
			slot = slots_take(slots);
			slot->number = posted++;
			slot_receive(slot, LARGE_SIZE, 0, UINT32_MAX);
		}
		slot = slots_collect(slots);
		if (slot->tag != slot->number || slot->length != size_of(flood, slot->number))
			fail("receive %" PRIu64 " got message %" PRIu64 ", of %zu bytes",
			     slot->number, slot->tag, slot->length);
		slot_release(slot);
	}
}

/* Polls until the sender has offered all it can and our memory has stopped growing. */
static double resident_after_flood(struct pair *pair)
{
	double resident = 0, before;
	bool offered;

	do {
		before = resident;
		offered = control_check(&pair->control);
		scale_settle(&pair->fabric);
		resident = scale_resident_bytes();
	} while (!offered || resident > before);
	return resident;
}

void scale_flood(struct fabric_config *config, size_t count)
{
	struct flood flood = { .large = count * LARGE_PER_200K_SMALL / 200000 };
	struct slots slots;
	double growth;
	char *rest;

	flood.total = count + flood.large;
	if (scale_open_pair(&flood.pair, config)) {
		offer(&flood);
		return;
	}
	slots_open(&slots, &flood.pair.fabric, RECEIVE_WINDOW, LARGE_SIZE, SLOTS_COLLECT);
	growth = -scale_resident_bytes();
	control_send(&flood.pair.control, "go");
	growth += resident_after_flood(&flood.pair);
	rest = control_expect(&flood.pair.control, "offered");
	receive_in_order(&flood, &slots);
	printf("{\"growth_mib\":%g,\"accepted_percent\":%g}\n", growth / (1 << 20),
	       100 * (double)control_number(&rest, 0, flood.total) / (double)flood.total);
}

static _Noreturn void send_tags_on_request(struct pair *pair, struct slots *slots, size_t count)
{
	for (;;) {
		char *rest = control_expect(&pair->control, "reverse");
		bool reverse = control_number(&rest, 0, 1);

		for (size_t i = 0; i < count; i++)
			slot_send(slots_take(slots), 8, pair->peer, reverse ? count - i : i + 1);
		/* Spin, as the receiver does: waiting for a line would poll only now and then. */
		while (!control_check(&pair->control))
			transfer_poll(&pair->fabric, 0);
	}
}

static double match_ms(struct pair *pair, struct slots *slots, size_t count, bool reverse)
{
	uint64_t started_ns;

	for (size_t i = 0; i < count; i++)
		slot_receive(slots_take(slots), 8, i + 1, 0);
	started_ns = now_ns();
	control_send(&pair->control, "reverse %d", reverse);
	while (slots->in_flight)
		transfer_wait(&pair->fabric);
	return (double)(now_ns() - started_ns) / NS_PER_MS;
}

void scale_matching(struct fabric_config *config, size_t count)
{
	double best_ms[2] = { 0 };
	struct slots slots;
	struct pair pair;
	bool child = scale_open_pair(&pair, config);

	slots_open(&slots, &pair.fabric, count, 8, 0);
	if (child)
		send_tags_on_request(&pair, &slots, count);
	for (int i = 0; i < 2 * MATCHING_TRIES; i++) {
		double took_ms = match_ms(&pair, &slots, count, i % 2);

		if (i < 2 || took_ms < best_ms[i % 2])
			best_ms[i % 2] = took_ms;
	}
	printf("{\"in_order_ms\":%g,\"reverse_ms\":%g,\"ratio\":%g}\n", best_ms[0], best_ms[1],
	       best_ms[1] / best_ms[0]);
}
