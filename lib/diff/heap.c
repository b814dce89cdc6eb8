// Growth of the heap: in all, by size and by type.

#include "diff/aspect.h"
#include "series/heap.h"

static void add(struct tally *tally, const char *kind, const char *subject, const struct record *record, size_t column)
{
	tally_add(tally, (struct measure){ kind, subject, (double)record_number(record, column) });
}

bool measure_heap(struct moment *moment, struct tally *tally)
{
	heap_list heaps = heaps_of(moment);
	EACH (facts, heaps)
		if (!heap_is_whole(*facts))
			return false;
	EACH (each, heaps) {
		const struct heap_facts *facts = *each;
		add(tally, "heap", "in use", facts->heap, HEAP_USED);
		add(tally, "heap", "free", facts->heap, HEAP_FREE);
		EACH (size, facts->sizes)
			add(tally, "heap-size", census_words(moment, *size), *size, CHUNKS_USED);
		EACH (type, facts->types)
			add(tally, "heap-type", census_words(moment, *type), *type, TYPE_USED);
	}
	return heaps.count;
}
