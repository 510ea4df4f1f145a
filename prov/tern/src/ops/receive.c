#include "ops/receive.h"

#include "ops/peer.h"
#include "ops/rx_msg.h"
#include "util/iov.h"

static struct tern_receive *receive_of(struct tern_posted *posted)
{
	return tern_container_of(posted, struct tern_receive, posted);
}

static struct tern_matcher *matcher_of(struct tern_engine *engine,
				       const struct tern_receive *receive)
{
	return &engine->matchers[receive->space];
}

static void post(struct tern_engine *engine, struct tern_receive *receive)
{
	if (receive->posted.source)
		tern_peer_hold(receive->posted.source);
	tern_match_add_posted(matcher_of(engine, receive), &receive->posted);
	tern_contexts_add(&engine->receive_contexts, &receive->by_context, &receive->completion);
}

static TERN_HOT_INLINE void unpost(struct tern_engine *engine, struct tern_receive *receive)
{
	tern_contexts_remove(&engine->receive_contexts, &receive->by_context);
	tern_match_remove_posted(matcher_of(engine, receive), &receive->posted);
	if (receive->posted.source)
		tern_peer_release(engine, receive->posted.source);
}

/* Reports that a multi-receive buffer is released, in a completion of its own. */
static void complete_multi_recv(struct tern_engine *engine, struct tern_receive *buffer)
{
	buffer->completion.flags =
		FI_MULTI_RECV | (buffer->completion.err ? buffer->completion.flags : 0);
	tern_completion_deliver(engine->config.rx_queue, &buffer->completion, true);
}

/* Unposts a receive, and completes it unless messages are still arriving into it. */
static void retire(struct tern_engine *engine, struct tern_receive *receive)
{
	TERN_ASSERT(!receive->retired);
	unpost(engine, receive);
	receive->retired = true;
	if (!receive->multi)
		tern_completion_report(engine->config.rx_queue, receive->observer,
				       &receive->completion, true);
	else if (!receive->unfinished_parts)
		complete_multi_recv(receive->taker ? receive->taker : engine, receive);
}

static void describe(struct tern_receive *receive, const struct tern_envelope *envelope)
{
	receive->message_len = envelope->len;
	receive->completion.len = tern_min(envelope->len, receive->capacity);
	receive->completion.tag = envelope->tag;
	receive->completion.data = envelope->data;
	if (envelope->has_data)
		receive->completion.flags |= FI_REMOTE_CQ_DATA;
}

static TERN_HOT_INLINE struct tern_receive *new_receive(struct tern_engine *engine, void *context,
							uint64_t flags)
{
	struct tern_receive *receive =
		tern_completion_new(&engine->config.domain->receives, context,
				    FI_RECV | (flags & FI_TAGGED ? FI_TAGGED : FI_MSG));

	if (tern_unlikely(!receive))
		return NULL;
	receive->buffer = NULL;
	receive->observer = NULL;
	receive->space = flags & FI_TAGGED ? TERN_SPACE_TAGGED : TERN_SPACE_UNTAGGED;
	receive->wants_entry = flags & FI_COMPLETION;
	receive->multi = receive->used = receive->retired = false;
	receive->unfinished_parts = 0;
	return receive;
}

/* Cuts the next len bytes, or all that are left, off a multi-receive buffer. */
static struct tern_receive *split_multi_recv(struct tern_engine *engine,
					     struct tern_receive *buffer, uint64_t len)
{
	struct tern_receive *part =
		new_receive(engine, buffer->completion.context,
			    buffer->completion.flags | (buffer->wants_entry ? FI_COMPLETION : 0));

	if (!part)
		return NULL;
	part->capacity = tern_min(len, buffer->capacity);
	part->iov[0] = (struct iovec){ buffer->iov->iov_base, part->capacity };
	part->iov_count = 1;
	part->completion.buf = buffer->iov->iov_base;
	part->buffer = buffer;
	buffer->iov->iov_base = (void *)((uintptr_t)buffer->iov->iov_base + part->capacity);
	buffer->capacity -= part->capacity;
	buffer->used = true;
	buffer->unfinished_parts++;
	if (buffer->capacity < tern_max(engine->config.min_multi_recv, 1))
		retire(engine, buffer);
	return part;
}

/* A partly used buffer is released instead of truncating a message that the next may hold. */
static bool too_full(const struct tern_receive *buffer, uint64_t len)
{
	return buffer->used && len > buffer->capacity;
}

TERN_HOT_INLINE enum tern_verdict tern_receive_match(struct tern_active_peer *active,
						     enum tern_space space,
						     const struct tern_envelope *envelope,
						     struct tern_receive **matched)
{
	struct tern_engine *engine = tern_receive_holder(active->engine, space);
	struct tern_peer *source = tern_receive_source(active, space);
	struct tern_posted *posted;

	*matched = NULL;
	while ((posted = tern_match_find_posted(&engine->matchers[space], source, envelope->tag))) {
		struct tern_receive *receive = receive_of(posted);

		if (tern_likely(!receive->multi)) {
			unpost(engine, receive);
		} else if (too_full(receive, envelope->len)) {
			retire(engine, receive);
			continue;
		} else if (!(receive = split_multi_recv(engine, receive, envelope->len))) {
			return TERN_LATER;
		}
		describe(receive, envelope);
		*matched = receive;
		break;
	}
	return TERN_TAKEN;
}

static inline void count(struct tern_engine *engine, const struct tern_receive *receive)
{
	tern_counter_count(
		tern_observer_counter(receive->observer, engine->config.counters[TERN_COUNT_RECV]),
		receive->completion.err);
}

static __attribute__((noinline)) void complete_part(struct tern_engine *engine,
						    struct tern_receive *part)
{
	struct tern_receive *buffer = part->buffer;
	bool releases = !--buffer->unfinished_parts && buffer->retired;
	bool shares_entry =
		releases && part->wants_entry && !part->completion.err && !buffer->completion.err;

	if (engine->inbox != engine) {
		buffer->taker = engine;
		engine->took_parts = true;
	}
	if (shares_entry)
		part->completion.flags |= FI_MULTI_RECV;
	tern_completion_deliver(engine->config.rx_queue, &part->completion, part->wants_entry);
	if (shares_entry)
		tern_completion_free(&buffer->completion);
	else if (releases)
		complete_multi_recv(engine, buffer);
}

TERN_HOT_INLINE void tern_receive_complete(struct tern_engine *engine, struct tern_receive *receive,
					   struct tern_peer *origin, const struct tern_cause *cause)
{
	struct tern_completion *completion = &receive->completion;

	if (tern_unlikely(cause)) {
		tern_completion_set_cause(completion, cause);
		completion->len = 0;
	} else if (tern_unlikely(receive->message_len > receive->capacity)) {
		tern_completion_set_error(completion, FI_ETRUNC);
		completion->olen = receive->message_len - receive->capacity;
	}
	count(engine, receive);
	if (engine->config.caps & FI_SOURCE && receive->space != TERN_SPACE_COLLECTIVE)
		tern_peer_name_source(engine, origin, completion);
	receive->wants_entry |= engine->config.reports_all_receives;
	if (tern_unlikely(receive->buffer))
		complete_part(engine, receive);
	else
		tern_completion_report(engine->config.rx_queue, receive->observer, completion,
				       receive->wants_entry);
}

/* The message may be that of an engine whose inbox this is, which may then have a grant to send. */
static void deliver(struct tern_engine *engine, struct tern_unexpected *message,
		    struct tern_receive *receive)
{
	struct tern_engine *owner = message->engine;

	tern_unexpected_deliver(owner, message, receive);
	if (tern_unlikely(owner != engine))
		tern_engine_note_work(owner);
}

static void take_unexpected(struct tern_engine *engine, struct tern_receive *receive,
			    struct tern_unexpected *message)
{
	describe(receive, &message->envelope);
	deliver(engine, message, receive);
}

/* Posts a multi-receive buffer, and fills it with the messages that are waiting. */
static __attribute__((noinline)) int post_multi(struct tern_engine *engine,
						struct tern_receive *buffer)
{
	struct tern_unexpected *message;

	buffer->multi = true;
	buffer->taker = NULL;
	post(engine, buffer);
	while ((message = tern_unexpected_find(engine, buffer->space, &buffer->posted))) {
		struct tern_receive *part = NULL;
		bool last;

		if (!too_full(buffer, message->envelope.len))
			part = split_multi_recv(engine, buffer, message->envelope.len);
		if (!part && !buffer->used) {
			unpost(engine, buffer);
			tern_completion_free(&buffer->completion);
			return -FI_EAGAIN;
		}
		/* If it stayed posted, later messages would overtake this one. */
		if (!part) {
			retire(engine, buffer);
			break;
		}
		last = buffer->retired;
		take_unexpected(engine, part, message);
		if (last)
			break;
	}
	return 0;
}

/* FI_PEEK or FI_DISCARD: completes with the message's length, tag and data, but no payload. */
static void complete_peek(struct tern_engine *engine, struct tern_receive *receive,
			  struct tern_unexpected *message, uint64_t flags)
{
	struct tern_completion *completion = &receive->completion;

	if (!message) {
		tern_completion_set_error(completion, FI_ENOMSG);
	} else {
		engine = message->engine;
		receive->capacity = UINT64_MAX;
		describe(receive, &message->envelope);
		completion->buf = NULL;
		if (engine->config.caps & FI_SOURCE) {
			tern_peer_name_source(engine, message->arrived.source, completion);
			completion->err = 0; /* an unknown sender is reported when it is received */
		}
		if (flags & FI_DISCARD)
			deliver(engine->inbox, message, NULL);
		else if (flags & FI_CLAIM)
			tern_unexpected_claim(engine->inbox, message, completion->context);
	}
	tern_completion_deliver(engine->config.rx_queue, completion, true);
}

static __attribute__((noinline)) int peek_or_claim(struct tern_engine *engine,
						   struct tern_receive *receive, uint64_t flags)
{
	struct tern_unexpected *message;

	if (flags & FI_PEEK) {
		message = tern_unexpected_find(engine, TERN_SPACE_TAGGED, &receive->posted);
	} else if (!(message = tern_unexpected_claimed(engine, receive->completion.context))) {
		tern_completion_free(&receive->completion);
		return -FI_EINVAL;
	}
	if (flags & (FI_PEEK | FI_DISCARD))
		complete_peek(engine, receive, message, flags);
	else
		take_unexpected(engine, receive, message);
	return 0;
}

TERN_HOT_INLINE int tern_receive_check(const struct tern_engine *engine,
				       const struct tern_request *request, bool *directed)
{
	uint64_t flags = request->flags, caps = engine->config.caps;
	bool takes_claimed = (flags & (FI_TAGGED | FI_PEEK | FI_CLAIM)) == (FI_TAGGED | FI_CLAIM);
	bool heeds_source = tern_caps_direct(caps, flags & FI_TAGGED) && !takes_claimed;

	*directed = heeds_source && request->addr != FI_ADDR_UNSPEC;
	if (tern_unlikely(engine->inbox != engine))
		return -FI_EOPNOTSUPP;
	if (tern_unlikely(caps & TERN_EXACT_DIRECTED_RECV) && heeds_source && !*directed)
		return -FI_EINVAL;
	if (flags & FI_MULTI_RECV ? request->iov_count != 1 : request->iov_count > TERN_IOV_LIMIT)
		return -FI_EINVAL;
	return 0;
}

/* NULL without memory. */
static TERN_HOT_INLINE struct tern_receive *build(struct tern_engine *engine,
						  struct tern_peer *source,
						  const struct tern_request *request,
						  uint64_t flags)
{
	struct tern_receive *receive = new_receive(engine, request->context, flags);

	if (tern_unlikely(!receive))
		return NULL;
	receive->observer = request->observer;
	receive->posted.source = source;
	receive->posted.tag = receive->completion.tag = flags & FI_TAGGED ? request->tag : 0;
	receive->posted.ignore = flags & FI_TAGGED ? request->ignore : 0;
	receive->iov_count = request->iov_count;
	for (size_t i = 0; i < request->iov_count; i++)
		receive->iov[i] = request->iov[i];
	receive->capacity = tern_iov_len(request->iov, request->iov_count);
	return receive;
}

static inline void match_or_post(struct tern_engine *engine, struct tern_receive *receive)
{
	struct tern_unexpected *message =
		tern_unexpected_find(engine, receive->space, &receive->posted);

	if (message)
		take_unexpected(engine, receive, message);
	else
		post(engine, receive);
}

TERN_HOT_INLINE int tern_engine_recv(struct tern_engine *engine, const struct tern_request *request)
{
	struct tern_receive *receive;
	bool directed;
	int ret = tern_receive_check(engine, request, &directed);

	/* A receive takes the messages of all its source's contexts, whichever it names. */
	if (tern_likely(!ret) && directed)
		ret = tern_peer_resolve(
			engine, tern_directory_index(engine->config.directory, request->addr));
	if (tern_unlikely(ret))
		return ret;
	receive = build(engine, directed ? engine->recent : NULL, request, request->flags);
	if (tern_unlikely(!receive))
		return -FI_EAGAIN;
	if (tern_unlikely(request->flags & FI_MULTI_RECV))
		return post_multi(engine, receive);
	if (request->iov_count)
		receive->completion.buf = request->iov->iov_base;
	if (tern_unlikely(request->flags & (FI_PEEK | FI_CLAIM)) && request->flags & FI_TAGGED)
		return peek_or_claim(engine, receive, request->flags);
	match_or_post(engine, receive);
	return 0;
}

bool tern_receive_collective(struct tern_engine *engine, struct tern_peer *source,
			     const struct tern_request *request, struct tern_receive **made)
{
	struct tern_receive *receive = *made = build(engine, source, request, FI_TAGGED);

	if (!receive)
		return false;
	receive->completion.flags = FI_COLLECTIVE | FI_RECV;
	receive->space = TERN_SPACE_COLLECTIVE;
	tern_list_init(&receive->posted.in_order);
	match_or_post(engine, receive);
	return true;
}

void tern_receive_abandon(struct tern_engine *engine, struct tern_receive *receive)
{
	if (tern_list_empty(&receive->posted.in_order))
		tern_rx_msg_disown(
			tern_active_peer_of(tern_peer_channel(receive->posted.source)->active),
			receive);
	else
		unpost(engine, receive);
	tern_completion_set_error(&receive->completion, FI_ECANCELED);
	tern_completion_report(NULL, receive->observer, &receive->completion, false);
}

static struct tern_receive *in_order_of(struct tern_list *link)
{
	return tern_container_of(link, struct tern_receive, posted.in_order);
}

bool tern_receive_cancel(struct tern_engine *engine, void *context)
{
	struct tern_completion *found = tern_contexts_find(&engine->receive_contexts, context);
	struct tern_receive *receive;

	if (!found)
		return false;
	tern_completion_set_error(found, FI_ECANCELED);
	receive = tern_container_of(found, struct tern_receive, completion);
	count(engine, receive);
	retire(engine, receive);
	return true;
}

static void forget_taker(struct tern_engine *engine)
{
	for (size_t i = 0; i < TERN_COUNT_OF(engine->matchers); i++)
		tern_list_for_each(link, &engine->inbox->matchers[i].posted)
			if (in_order_of(link)->multi && in_order_of(link)->taker == engine)
				in_order_of(link)->taker = NULL;
	engine->took_parts = false;
}

void tern_receive_drop_all(struct tern_engine *engine)
{
	if (engine->took_parts)
		forget_taker(engine);
	for (size_t i = 0; i < TERN_COUNT_OF(engine->matchers); i++) {
		tern_list_for_each(link, &engine->matchers[i].posted) {
			struct tern_receive *receive = in_order_of(link);

			receive->taker = NULL;
			tern_receive_silence(receive);
			retire(engine, receive);
		}
	}
}
