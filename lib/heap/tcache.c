// Finds each thread's tcache. Its pointer is a thread-local variable of the C library, near the one
// that points to the thread's arena, and both are equally far from every thread pointer.

#include "heap/caches.h"

enum { NEAR = 24, MOST_BINS = 76, SMALL_BINS = 64, LARGEST_TLS = 64 << 20, MOST_TRIES = 8 };

// A tcache is a count for each list, and then their heads.
static const struct tcache_layout {
	uint64_t bins, count_size;
	bool counts_down;
} layouts[] = {
	{ 64, 1, false }, // from 2.26
	{ 64, 2, false }, // from 2.30
	{ 76, 2, true },  // from 2.42
};

struct tcache {
	const struct tcache_layout *layout;
	uint64_t heads_at, heads[MOST_BINS];
	uint8_t counts[2 * MOST_BINS];
};

static uint64_t static_tls_size(const struct heap *heap)
{
	uint64_t size = PAGE;
	EACH (module, heap->space->modules)
		EACH (segment, (*module)->segments)
			if (segment->p_type == PT_TLS)
				size += MIN(segment->p_memsz + segment->p_align, LARGEST_TLS);
	return MIN(size, LARGEST_TLS);
}

// Thread-local variables lie below the thread pointer on x86-64, and above it on aarch64.
static bool find_arena_variable(struct heap *heap, int64_t *offset)
{
	struct map arenas = { 0 };
	EACH (arena, heap->arenas)
		map_add_number(heap->memory, &arenas, arena->address);
	int64_t step = heap->snapshot->arch->thread_pointer_slot < 0 ? 8 : -8;
	uint64_t words = static_tls_size(heap) / 8, word, tries = 0;
	EACH (task, heap->snapshot->tasks) {
		if (!task->thread_pointer || tries++ >= MOST_TRIES)
			continue;
		*offset = 0;
		for (uint64_t i = 0; i < words; i++, *offset += step)
			if (READ(heap, task->thread_pointer + (uint64_t)*offset, word) &&
			    map_get_number(&arenas, word))
				return true;
	}
	return false;
}

// A few lists may be damaged, or caught between the change of their head and that of their count.
static bool counts_agree(const struct tcache *tcache)
{
	const struct tcache_layout *layout = tcache->layout;
	size_t odd = 0;
	for (size_t i = 0; i < layout->bins; i++) {
		uint16_t count = 0;
		memcpy(&count, tcache->counts + i * layout->count_size, layout->count_size);
		odd += tcache->heads[i] % 16 || (!layout->counts_down && !count != !tcache->heads[i]);
	}
	return odd <= 2;
}

static bool read_tcache(struct heap *heap, uint64_t address, struct tcache *tcache)
{
	struct chunk chunk;
	if (address % 16 || !read_chunk(heap, address - CHUNK_HEADER, &chunk))
		return false;
	for (const struct tcache_layout *layout = layouts; layout < layouts + COUNT(layouts);
	     layout++) {
		uint64_t counts = layout->bins * layout->count_size, heads = layout->bins * 8;
		// malloc does not split off less than the smallest chunk.
		if (chunk_size(chunk.head) - roundup(counts + heads + 8, 16) >= SMALLEST_CHUNK)
			continue;
		*tcache = (struct tcache){ layout, address + counts };
		snapshot_read(heap->snapshot, address, tcache->counts, counts);
		snapshot_read(heap->snapshot, address + counts, tcache->heads, heads);
		return counts_agree(tcache);
	}
	return false;
}

static void visit_lists(const struct tcache *tcache, list_visitor *visit, void *context)
{
	for (size_t i = 0; i < tcache->layout->bins; i++)
		if (tcache->heads[i])
			visit(context, IN_TCACHE, tcache->heads_at + 8 * i, tcache->heads[i],
			      i < SMALL_BINS ? SMALLEST_CHUNK + 16 * i : 0);
}

void visit_tcaches(struct heap *heap, list_visitor *visit, void *context)
{
	int64_t offset;
	if (!find_arena_variable(heap, &offset))
		return;
	struct map seen = { 0 };
	EACH (task, heap->snapshot->tasks) {
		for (int64_t i = -NEAR; task->thread_pointer && i <= NEAR; i++) {
			struct tcache tcache;
			uint64_t word;
			if (READ(heap, task->thread_pointer + (uint64_t)(offset + 8 * i), word) &&
			    read_tcache(heap, word, &tcache) &&
			    map_add_number(heap->memory, &seen, word))
				visit_lists(&tcache, visit, context);
		}
	}
}
