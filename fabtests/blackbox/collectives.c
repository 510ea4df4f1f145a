/* AV sets, joining and collectives. The simulator tries the algorithms at length. */
#include <rdma/fi_collective.h>

#include "harness/test.h"

#define MEMBERS 3
#define COLLECTIVE .caps = FI_COLLECTIVE, .has_eq = true
#define FOR_EACH_MEMBER(rank) for (uint64_t(rank) = 0; (rank) < MEMBERS; (rank)++)

/* Calls a collective on every member, with these as i, ep, group and op, and waits for all. */
#define ALL_CALL(members, call)                                                                    \
	do {                                                                                       \
		struct op ops_[MEMBERS] = { 0 };                                                   \
		FOR_EACH_MEMBER(i)                                                                 \
		{                                                                                  \
			struct fid_ep *ep = (members)[i].node->ep;                                 \
			fi_addr_t group = fi_mc_addr((members)[i].mc);                             \
			struct op *op = &ops_[i];                                                  \
			OK(call);                                                                  \
		}                                                                                  \
		AWAIT_ALL(ops_, MEMBERS);                                                          \
	} while (0)

struct member {
	struct node *node;
	struct fid_mc *mc;
};

static struct fid_av_set *range_of(const struct node *node, fi_addr_t start, fi_addr_t end,
				   uint64_t stride)
{
	struct fi_av_set_attr attr = { .start_addr = start, .end_addr = end, .stride = stride };
	struct fid_av_set *set;

	OK(fi_av_set(node->av, &attr, &set, NULL));
	return set;
}

/* Closes the set, which a group does not need. */
static struct fid_mc *join(const struct node *node, struct fid_av_set *set)
{
	struct fid_mc *mc;
	fi_addr_t addr;

	OK(fi_av_set_addr(set, &addr));
	OK(fi_join_collective(node->ep, addr, set, 0, &mc, (void *)node));
	OK(fi_close(&set->fid));
	return mc;
}

static int join_result(const struct member *member)
{
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_entry entry;
	uint32_t event;
	ssize_t result;

	WAIT_UNTIL((result = fi_eq_read(member->node->eq, &event, &entry, sizeof(entry), 0)) !=
		   -FI_EAGAIN);
	if (result == -FI_EAVAIL) {
		CHECK(fi_eq_readerr(member->node->eq, &error, 0) > 0 &&
		      error.context == member->node);
		return error.err;
	}
	CHECK(event == FI_JOIN_COMPLETE && entry.fid == &member->mc->fid &&
	      entry.context == member->node);
	return 0;
}

static void join_all(struct member *members)
{
	FOR_EACH_MEMBER(i)
	members[i].mc = join(members[i].node, range_of(members[i].node, 1, MEMBERS, 1));
	FOR_EACH_MEMBER(i)
	OK(join_result(&members[i]));
}

/* Rank i has index i + 1. */
static struct member *open_group(enum attention last)
{
	struct member *members = zeroed(MEMBERS * sizeof(*members));
	const struct node *outsider = OPEN();

	FOR_EACH_MEMBER(i)
	members[i].node =
		OPEN(COLLECTIVE, .counters = true, .attention = i == MEMBERS - 1 ? last : DISPATCH);
	FOR_EACH_MEMBER(i)
	{
		node_insert(members[i].node, &outsider->name);
		FOR_EACH_MEMBER(j)
		members[i].node->peer = node_insert(members[i].node, &members[j].node->name);
	}
	join_all(members);
	return members;
}

static void close_all(const struct member *members)
{
	FOR_EACH_MEMBER(i)
	OK(fi_close(&members[i].mc->fid));
}

TEST_WITH(SHORT, each_collective_gives_the_manuals_example)
{
	struct member *members = open_group(DISPATCH);
	int32_t in[MEMBERS][3] = { { 1, 5, 9 }, { 2, 6, 10 }, { 3, 7, 11 } }, out[MEMBERS][3];
	struct op stray = { 0 };

	POST(fi_trecv(members->node->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, &stray));
	ALL_CALL(members, fi_barrier(ep, group, op));
	ALL_CALL(members, fi_alltoall(ep, in[i], 1, NULL, out[i], NULL, group, FI_INT32, 0, op));
	CHECK(out[1][0] == 5 && out[1][1] == 6 && out[1][2] == 7);
	ALL_CALL(members,
		 fi_allreduce(ep, in[i], 3, NULL, out[i], NULL, group, FI_INT32, FI_SUM, 0, op));
	CHECK(out[2][0] == 6 && out[2][1] == 18 && out[2][2] == 30);
	ALL_CALL(members, fi_allgather(ep, in[i], 1, NULL, out[i], NULL, group, FI_INT32, 0, op));
	CHECK(out[1][0] == 1 && out[1][1] == 2 && out[1][2] == 3);
	ALL_CALL(members, fi_reduce_scatter(ep, in[i], 1, NULL, out[i], NULL, group, FI_INT32,
					    FI_MAX, 0, op));
	CHECK(out[0][0] == 3 && out[1][0] == 7 && out[2][0] == 11);
	ALL_CALL(members, fi_reduce(ep, in[i], 3, NULL, i == 1 ? out[i] : NULL, NULL, group, 2,
				    FI_INT32, FI_PROD, 0, op));
	CHECK(out[1][0] == 6 && out[1][1] == 210 && out[1][2] == 990);
	ALL_CALL(members, fi_scatter(ep, i == 2 ? in[i] : NULL, 1, NULL, out[i], NULL, group, 3,
				     FI_INT32, 0, op));
	CHECK(out[0][0] == 3 && out[1][0] == 7 && out[2][0] == 11);
	ALL_CALL(members,
		 fi_gather(ep, in[i], 1, NULL, i ? NULL : out[i], NULL, group, 1, FI_INT32, 0, op));
	CHECK(out[0][0] == 1 && out[0][1] == 2 && out[0][2] == 3);
	ALL_CALL(members, ep->collective->msg(ep,
					      &(struct fi_msg_collective){
						      &(struct fi_ioc){ in[i], 3 }, NULL, 1, group,
						      2, FI_BROADCAST, FI_INT32, FI_NOOP, op },
					      NULL, NULL, 0, 0));
	CHECK(in[0][2] == 10 && in[2][0] == 2);
	CHECK(!stray.done && fi_cntr_read(members->node->counters[SENDS]) == 9);
	CHECK_EQ(fi_cntr_read(members->node->counters[RECEIVES]), 0);
	close_all(members);
}

TEST(collectives_go_on_while_a_member_makes_no_calls)
{
	struct member *members = open_group(NO_CALLS);
	struct op ops[MEMBERS][2] = { 0 };
	void *buffers[MEMBERS];

	for (int i = MEMBERS - 1; i >= 0; i--) {
		struct fid_ep *ep = members[i].node->ep;

		buffers[i] = i == MEMBERS - 1 ? patterned(LARGE, 1) : zeroed(LARGE);
		OK(fi_barrier(ep, fi_mc_addr(members[i].mc), &ops[i][0]));
		OK(fi_allreduce(ep, buffers[i], LARGE / 8, NULL, buffers[i], NULL,
				fi_mc_addr(members[i].mc), FI_UINT64, FI_BOR, 0, &ops[i][1]));
	}
	AWAIT(&ops[0][1]);
	CHECK_EQ(ops[0][1].entry.flags, FI_COLLECTIVE);
	CHECK_PATTERN(buffers[0], LARGE, 1);
	AWAIT(&ops[1][1]);
	close_all(members);
}

TEST(sets_keep_their_order_which_gives_the_ranks)
{
	struct member *members = open_group(DISPATCH);
	uint8_t own[MEMBERS] = { 1, 2, 3 }, all[MEMBERS][MEMBERS];

	close_all(members);
	FOR_EACH_MEMBER(i)
	{
		struct node *node = members[i].node;
		struct fid_av_set *set = range_of(node, FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL, 0);
		struct fid_av_set *even = range_of(node, 0, 100, 2),
				  *first = range_of(node, 0, 0, 0), *every;

		OK(fi_av_set(node->av, &(struct fi_av_set_attr){ .flags = FI_UNIVERSE }, &every,
			     NULL));
		OK(fi_av_set_insert(set, 3) || fi_av_set_union(set, even) ||
		   fi_av_set_union(set, every));
		CHECK(fi_av_set_insert(set, 3) == -FI_EINVAL &&
		      fi_av_set_insert(set, 4) == -FI_EINVAL);
		OK(fi_av_set_diff(every, first) || fi_av_set_intersect(set, every));
		CHECK_EQ(fi_av_set_remove(set, 0), -FI_EINVAL);
		OK(fi_av_set_remove(set, 2) || fi_av_set_insert(set, 2));
		OK(fi_close(&even->fid) || fi_close(&first->fid) || fi_close(&every->fid));
		members[i].mc = join(node, set);
	}
	ALL_CALL(members, fi_allgather(ep, &own[i], 1, NULL, all[i], NULL, group, FI_UINT8, 0, op));
	CHECK(all[0][0] == 3 && all[0][1] == 1 && all[0][2] == 2);
	close_all(members);
}

TEST(a_cancelled_or_mismatched_collective_fails_the_group_and_a_new_one_works)
{
	struct member *members = open_group(DISPATCH);
	struct op cancelled[MEMBERS] = { 0 }, mismatched[MEMBERS] = { 0 };
	uint32_t values[MEMBERS] = { 0 };

	OK(fi_barrier(members->node->ep, fi_mc_addr(members->mc), cancelled));
	OK(fi_cancel(&members->node->ep->fid, cancelled));
	AWAIT_ERROR(cancelled, FI_ECANCELED);
	for (int i = 1; i < MEMBERS; i++) {
		OK(fi_barrier(members[i].node->ep, fi_mc_addr(members[i].mc), &cancelled[i]));
		AWAIT_ERROR(&cancelled[i], FI_ECONNABORTED);
	}
	close_all(members);

	join_all(members);
	ALL_CALL(members, fi_barrier(ep, group, op));
	FOR_EACH_MEMBER(i)
	OK(fi_allreduce(members[i].node->ep, &values[i], 1, NULL, &values[i], NULL,
			fi_mc_addr(members[i].mc), FI_UINT32, i ? FI_SUM : FI_MIN, 0,
			&mismatched[i]));
	FOR_EACH_MEMBER(i)
	AWAIT_ERROR(&mismatched[i], FI_EINVAL);
	close_all(members);
}

TEST(bad_calls_are_refused_as_the_query_says)
{
	struct member *members = open_group(DISPATCH);
	struct node *node = members->node, *no_eq = OPEN(.caps = FI_COLLECTIVE, .sibling = node);
	struct fi_collective_attr attr = { .op = FI_BOR, .datatype = FI_DOUBLE };
	struct fid_av_set *others = range_of(node, 2, 3, 1);
	fi_addr_t group = fi_mc_addr(members->mc);
	struct fid_mc *mc;
	double x = 0;

	CHECK_EQ(fi_query_collective(node->domain, FI_ALLREDUCE, &attr, 0), -FI_EOPNOTSUPP);
	CHECK_EQ(fi_allreduce(node->ep, &x, 1, NULL, &x, NULL, group, FI_DOUBLE, FI_BOR, 0, NULL),
		 -FI_EOPNOTSUPP);
	attr.op = FI_SUM;
	OK(fi_query_collective(node->domain, FI_ALLREDUCE, &attr, 0));
	CHECK(attr.datatype_attr.size == sizeof(x) && attr.max_members >= MEMBERS);
	CHECK_EQ(fi_allreduce(node->ep, &x, attr.datatype_attr.count + 1, NULL, &x, NULL, group,
			      FI_DOUBLE, FI_SUM, 0, NULL),
		 -FI_EMSGSIZE);
	CHECK_EQ(fi_allgather(node->ep, &x, 1, NULL, NULL, NULL, group, FI_DOUBLE, 0, NULL),
		 -FI_EINVAL);
	CHECK_EQ(fi_broadcast(node->ep, &x, 1, NULL, group, 0, FI_DOUBLE, 0, NULL), -FI_EINVAL);
	CHECK_EQ(fi_broadcast(node->ep, &x, 1, NULL, group, 1, FI_VOID, 0, NULL), -FI_EOPNOTSUPP);
	CHECK_EQ(fi_barrier2(node->ep, group, FI_INJECT, NULL), -FI_EBADFLAGS);
	CHECK_EQ(fi_barrier(node->ep, 1, NULL), -FI_EINVAL);

	CHECK_EQ(fi_join_collective(no_eq->ep, group, others, 0, &mc, NULL), -FI_ENOEQ);
	CHECK_EQ(fi_join_collective(node->ep, FI_ADDR_NOTAVAIL, others, 0, &mc, NULL), -FI_EINVAL);
	CHECK_EQ(fi_join_collective(members[1].node->ep, group, others, 0, &mc, NULL), -FI_EINVAL);
	CHECK_EQ(fi_join_collective(node->ep, 12345, others, 0, &mc, NULL), -FI_EINVAL);
	OK(fi_join_collective(node->ep, group, others, 0, &mc, node));
	OK(join_result(&(struct member){ node, mc }));
	CHECK_EQ(fi_barrier(node->ep, fi_mc_addr(mc), NULL), -FI_EINVAL);
	CHECK_EQ(fi_close(&node->ep->fid), -FI_EBUSY);
	OK(fi_close(&mc->fid) || fi_close(&others->fid));
	close_all(members);
}

TEST(a_set_that_holds_an_address_twice_is_refused)
{
	struct node *node = OPEN(COLLECTIVE);
	struct fid_av_set *set;
	struct fid_mc *mc;

	node_insert(node, &node->name);
	set = range_of(node, 0, node_insert(node, &node->name), 1);
	CHECK_EQ(fi_join_collective(node->ep, FI_ADDR_NOTAVAIL, set, 0, &mc, NULL), -FI_EINVAL);
	OK(fi_close(&set->fid));
}

TEST(members_that_swap_their_indices_fail_the_collective)
{
	struct member *members = open_group(DISPATCH);
	struct node *node = members->node;
	struct op barrier = { 0 };

	OK(fi_av_remove(node->av, (fi_addr_t[]){ 2, 3 }, 2, 0));
	CHECK_EQ(node_insert(node, &members[2].node->name), 2);
	CHECK_EQ(node_insert(node, &members[1].node->name), 3);
	OK(fi_barrier(node->ep, fi_mc_addr(members->mc), &barrier));
	WAIT_UNTIL(barrier.done);
	CHECK_EQ(barrier.entry.err, FI_EINVAL);
	close_all(members);
}

TEST(cancelling_a_collective_spares_those_before_it)
{
	struct member *members = open_group(DISPATCH);
	struct op firsts[MEMBERS] = { 0 }, second = { 0 };

	OK(fi_barrier(members->node->ep, fi_mc_addr(members->mc), &firsts[0]));
	OK(fi_barrier(members->node->ep, fi_mc_addr(members->mc), &second));
	OK(fi_cancel(&members->node->ep->fid, &second));
	for (size_t i = 1; i < MEMBERS; i++)
		OK(fi_barrier(members[i].node->ep, fi_mc_addr(members[i].mc), &firsts[i]));
	AWAIT_ALL(firsts, MEMBERS);
	WAIT_UNTIL(second.done);
	CHECK_EQ(second.entry.err, FI_ECANCELED);
	close_all(members);
}

/* Starts to join as rank 0, with another process in the role. */
static struct process *open_pair(struct member *self, const char *role)
{
	use_short_timeout();
	self->node = OPEN(COLLECTIVE);
	node_insert(self->node, &self->node->name);

	struct process *other =
		process_start(role, self->node, &(struct node_options){ COLLECTIVE });

	self->mc = join(self->node, range_of(self->node, 0, 1, 1));
	return other;
}

ROLE(joins_and_idles)
{
	struct member self = { node, NULL };

	node_insert(node, &node->name);
	self.mc = join(node, range_of(node, 0, 1, 1));
	OK(join_result(&self));
	process_meet(parent);
	serve_forever();
}

TEST(a_killed_member_fails_the_collective_and_the_next_join)
{
	struct member self;
	struct process *other = open_pair(&self, "joins_and_idles");
	struct op barrier = { 0 };

	OK(join_result(&self));
	process_meet(other);
	OK(fi_barrier(self.node->ep, fi_mc_addr(self.mc), &barrier));
	settle();
	process_kill(other);
	WAIT_UNTIL(barrier.done);
	CHECK(barrier.entry.err == FI_ECONNREFUSED || barrier.entry.err == FI_ETIMEDOUT);
	OK(fi_close(&self.mc->fid));
	self.mc = join(self.node, range_of(self.node, 0, 1, 1));
	CHECK_EQ(join_result(&self), FI_ETIMEDOUT);
	OK(fi_close(&self.mc->fid));
}

ROLE(awaits_a_broadcast)
{
	struct member self = { node, NULL };
	struct op op = { 0 };
	int32_t value;

	node_insert(node, &node->name);
	self.mc = join(node, range_of(node, 0, 1, 1));
	OK(join_result(&self));
	OK(fi_broadcast(node->ep, &value, 1, NULL, fi_mc_addr(self.mc), 0, FI_INT32, 0, &op));
	settle();
	process_meet(parent);
	serve_forever();
}

TEST_WITH(NETWORK_PATH, a_broadcast_that_asks_for_delivery_fails_if_its_receiver_is_dead)
{
	struct member self;
	struct process *other = open_pair(&self, "awaits_a_broadcast");
	struct op op = { 0 };
	int32_t value = 7;

	OK(join_result(&self));
	process_meet(other);
	process_kill(other);
	OK(fi_broadcast(self.node->ep, &value, 1, NULL, fi_mc_addr(self.mc), 0, FI_INT32,
			FI_DELIVERY_COMPLETE, &op));
	WAIT_UNTIL(op.done);
	CHECK(op.entry.err == FI_ECONNREFUSED || op.entry.err == FI_ETIMEDOUT);
	OK(fi_close(&self.mc->fid));
}
