// Allocation that cannot fail: arenas, and lists that grow inside them.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

// Running out of memory ends the program with status 2.
_Noreturn void out_of_memory(void);
void *resize(void *block, size_t size);

// For CLEANUP on any pointer from malloc, and on a descriptor (negative for none).
void free_pointer(void *address_of_pointer);
void close_fd(const int *fd);

// Memory that is released all at once. A zeroed arena is ready for use.
struct arena {
	struct arena_chunk *chunks;
	char *next;
	size_t left, total;
};

void *arena_alloc(struct arena *arena, size_t size); // zeroed
void arena_free(struct arena *arena);
void arena_reset(struct arena *arena); // empties it, but keeps its pages for use again
char *arena_copy(struct arena *arena, const void *bytes, size_t size); // adds a NUL
char *arena_string(struct arena *arena, const char *string);           // NULL stays NULL
PRINTF(2, 3) char *arena_format(struct arena *arena, const char *format, ...);
PRINTF(2, 0) char *arena_vformat(struct arena *arena, const char *format, va_list arguments);

#define NEW(arena, type) ((type *)arena_alloc(arena, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_alloc(arena, sizeof(type) * (count)))

// A growing array. PUSH yields a pointer to a new, zeroed element and may move the others.
#define LIST(type)                  \
	struct {                    \
		type *at;           \
		size_t count, room; \
	}
#define PUSH(arena, list)                                                                         \
	((list).at =                                                                              \
	         list_make_room(arena, (list).at, (list).count, &(list).room, sizeof *(list).at), \
	 &(list).at[(list).count++])
#define EACH(element, list)                               \
	for (__typeof__(&*(list).at) element = (list).at; \
	     element && element < (list).at + (list).count; element++)
#define SORT(list, compare) list_sort((list).at, (list).count, sizeof *(list).at, compare)

// The last element whose first member, a uint64_t, is at most key; NULL if there is none.
#define FLOOR(list, key) \
	((__typeof__((list).at))list_floor((list).at, (list).count, sizeof *(list).at, key))
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

void *list_grow(struct arena *arena, void *at, size_t count, size_t *room, size_t size);
void list_sort(void *at, size_t count, size_t size, int (*compare)(const void *, const void *));
void *list_floor(const void *at, size_t count, size_t size, uint64_t key);
int by_first_member(const void *a, const void *b); // the order that FLOOR expects

static inline void *list_make_room(struct arena *arena, void *at, size_t count, size_t *room,
                                   size_t size)
{
	if (count >= *room || !at)
		return list_grow(arena, at, count, room, size);
	memset((char *)at + count * size, 0, size);
	return at;
}
