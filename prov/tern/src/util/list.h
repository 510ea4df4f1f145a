/* Intrusive, circular, doubly linked list. A node that is on no list points at itself. */
#pragma once
#include "util/base.h"

struct tern_list {
	struct tern_list *next, *prev;
};

static inline void tern_list_init(struct tern_list *list)
{
	list->next = list->prev = list;
}

static inline bool tern_list_empty(const struct tern_list *list)
{
	return list->next == list;
}

/* Adds node just before position; given a list's head, that is the list's end. */
static inline void tern_list_append(struct tern_list *position, struct tern_list *node)
{
	node->next = position;
	node->prev = position->prev;
	position->prev->next = node;
	position->prev = node;
}

/* Harmless on a node that is on no list. */
static inline void tern_list_remove(struct tern_list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	tern_list_init(node);
}

/* Removes and returns the first node of a list that is not empty. */
static inline struct tern_list *tern_list_shift(struct tern_list *list)
{
	struct tern_list *node = list->next;

	list->next = node->next;
	node->next->prev = list;
	tern_list_init(node);
	return node;
}

#define tern_list_first(list, type, field) tern_container_of((list)->next, type, field)

/* The body may remove the current node, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): node is a name being declared */
#define tern_list_for_each(node, list)                                                             \
	for (struct tern_list *node = (list)->next, *node##_next = node->next; node != (list);     \
	     node = node##_next, node##_next = node->next)
/* NOLINTEND(bugprone-macro-parentheses) */
