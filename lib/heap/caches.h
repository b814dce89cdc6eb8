// The chunks in tcaches and fast bins. Their neighbours take them to be in use, so they are marked
// before the walk, with two bits for every 32 bytes in the regions that have any.
#pragma once

#include "heap/glibc.h"

enum cache { NOT_CACHED, IN_TCACHE, IN_FAST_BIN };
enum { REGION_SHIFT = 20, MARKS_SIZE = (1 << REGION_SHIFT) / SMALLEST_CHUNK / 4 };

void mark_cached_chunks(struct heap *heap);

// NULL if no chunk in the address's region is cached.
static inline const uint8_t *marks_around(const struct heap *heap, uint64_t address)
{
	return map_get_number(&heap->cached, address >> REGION_SHIFT);
}

static inline enum cache mark_of(const uint8_t *marks, uint64_t address)
{
	uint64_t place = address / SMALLEST_CHUNK;
	return marks ? marks[place / 4 % MARKS_SIZE] >> place % 4 * 2 & 3 : NOT_CACHED;
}

// tcache.c: calls the function with the first entry of each list of every thread's tcache. The size
// of the list's chunks is 0 if it varies.
typedef void list_visitor(void *context, enum cache cache, uint64_t head_at, uint64_t first,
                          uint64_t size);
void visit_tcaches(struct heap *heap, list_visitor *visit, void *context);
