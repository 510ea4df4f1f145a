/* ring.h under a weak memory model. Each case also names an ordering that it cannot do without. */
#include <criterion/criterion.h>

#include "local/model.h"
#include "local/ring.h"

#define FIRST TERN_RING_FIRST_POSITION

static struct tern_ring ring;
static struct tern_doorbell doorbell;
static const struct tern_ring_cursor first = { FIRST, 0 }, second = { FIRST + 1, 1 };
static uint32_t buffer; /* the application's */
static bool noticed, woken;

static void check(const struct model_case *test, enum model_weakness fatal)
{
	cr_assert(model_check(test, MODEL_INTACT));
	cr_assert_not(model_check(test, fatal));
}

static void write_and_reuse(void)
{
	struct tern_ring_cursor tail = first;

	model_touch(tern_ring_body(&ring, 0));
	tern_ring_append(&ring, &tail, 1);
	tern_ring_publish(&ring, &first);
	if (tern_ring_consumed(&ring) == second.position)
		model_touch(tern_ring_body(&ring, 0));
}

static void read_frame(void)
{
	if (!tern_ring_has_frame(&ring, &first))
		return;
	model_touch(tern_ring_body(&ring, 0));
	tern_ring_consume(&ring, second.position);
	model_require(!tern_ring_has_frame(&ring, &second));
}

static void leave_payload_like_a_stamp(void)
{
	model_store(&ring.lines[1].stamp, second.position, memory_order_relaxed);
}

Test(ordering, a_frame_is_read_after_it_is_written_and_before_it_is_overwritten)
{
	struct model_case test = { leave_payload_like_a_stamp,
				   { write_and_reuse, read_frame },
				   NULL };

	check(&test, MODEL_NO_ACQUIRE);
	check(&test, MODEL_NO_RELEASE);
}

static void start_polling(void)
{
	tern_ring_start_polling(&ring);
}

static void write_and_notify(void)
{
	tern_ring_publish(&ring, &first);
	woken = tern_ring_needs_doorbell(&ring) && tern_doorbell_ring(&doorbell, 0);
}

static void go_to_sleep(void)
{
	tern_ring_stop_polling(&ring);
	noticed = tern_ring_has_frame(&ring, &first);
	if (noticed)
		return;
	tern_doorbell_sleep(&doorbell);
	noticed = tern_doorbell_is_rung(&doorbell, 0);
}

static bool is_awake(void)
{
	return noticed || woken;
}

Test(ordering, a_reader_that_goes_to_sleep_sees_the_frame_or_is_woken)
{
	check(&(struct model_case){ start_polling, { write_and_notify, go_to_sleep }, is_awake },
	      MODEL_NO_FENCE);
}

static void answer_doorbell(void)
{
	if (tern_doorbell_answer(&doorbell, 0))
		model_require(tern_ring_has_frame(&ring, &first));
}

Test(ordering, a_doorbell_comes_after_its_frame)
{
	check(&(struct model_case){ NULL, { write_and_notify, answer_doorbell }, NULL },
	      MODEL_NO_ACQUIRE);
}

static void publish_first(void)
{
	tern_ring_publish(&ring, &first);
}

static void refuse_frame(void)
{
	model_touch(tern_ring_body(&ring, 0));
	tern_ring_consume(&ring, FIRST);
	tern_ring_refuse(&ring, TERN_REFUSED_RECORD);
	if (!tern_ring_refusal(&ring))
		model_require(!tern_ring_has_frame(&ring, &first));
}

static void take_frame_back(void)
{
	if (!tern_ring_refusal(&ring))
		return;
	model_require(tern_ring_consumed(&ring) == FIRST);
	tern_ring_rewind(&ring, &first);
	model_touch(tern_ring_body(&ring, 0));
}

Test(ordering, a_refused_frame_is_not_read_again)
{
	struct model_case test = { publish_first, { refuse_frame, take_frame_back }, NULL };

	check(&test, MODEL_NO_ACQUIRE);
	check(&test, MODEL_NO_RELEASE);
}

static void pull(void)
{
	uint32_t count = 0;

	tern_ring_begin_pull(&ring, &count);
	if (tern_ring_is_offered(&ring, 0))
		model_touch(&buffer);
	tern_ring_end_pull(&ring, &count);
}

static void withdraw_and_wait(void)
{
	tern_ring_withdraw_pull(&ring, 0);
	if (tern_ring_pulls(&ring) % 2 == 0)
		model_touch(&buffer);
}

Test(ordering, a_withdrawn_buffer_is_not_read)
{
	struct model_case test = { NULL, { pull, withdraw_and_wait }, NULL };

	check(&test, MODEL_NO_FENCE);
	check(&test, MODEL_NO_RELEASE);
}

static void pull_slowly(void)
{
	uint32_t count = 0;
	bool rewritten;

	tern_ring_begin_pull(&ring, &count);
	rewritten = model_load(&buffer, memory_order_relaxed);
	tern_ring_end_pull(&ring, &count);
	model_require(!rewritten || !tern_ring_is_offered(&ring, 0));
}

static void withdraw_and_give_up(void)
{
	tern_ring_withdraw_pull(&ring, 0);
	model_store(&buffer, true, memory_order_relaxed);
}

Test(ordering, a_copy_that_outlasts_a_withdrawal_is_discarded)
{
	check(&(struct model_case){ NULL, { pull_slowly, withdraw_and_give_up }, NULL },
	      MODEL_NO_FENCE);
}
