// The records of ap-heap as the filters see them, and what a series remembers of them.
#pragma once

#include "series/series.h"

struct heap_facts {
	const char *pid;
	const struct record *heap; // NULL if it was not among the lines that were picked out
	record_list footprint, arenas, extents, bands, sizes, types, damage;
	const struct heap_trend *trend; // NULL outside a series
};
typedef LIST(struct heap_facts *) heap_list;

// The largest first.
heap_list heaps_of(struct moment *moment);
bool heap_has_figures(const struct heap_facts *facts);
bool heap_is_whole(const struct heap_facts *facts); // and they cover all of it
uint64_t heap_figure(const struct heap_facts *facts, const char *tag); // 0 if it has none

// Only samples with whole figures are remembered.
struct heap_sample {
	double seconds; // since the first
	uint64_t size, used, fragmentation;
};

struct heap_trend {
	LIST(struct heap_sample) samples;
	double start;
	struct first_census {
		struct map used;   // by size or by type
		uint64_t unlisted; // the most that any other can have had
	} sizes, types;
};

struct heap_gain {
	const struct record *record; // a heap-size or a heap-type
	uint64_t bytes;              // at least
};
typedef LIST(struct heap_gain) gain_list;

// The sizes and the types that have grown since the first sample, by how much.
gain_list heap_gains(struct moment *moment, const record_list *now, const struct first_census *first);

// "1.5 MiB"; "48-byte chunks" or a type's name; "3.0 s" or "2.5 h".
const char *bytes_words(struct moment *moment, uint64_t bytes);
const char *census_words(struct moment *moment, const struct record *record);
const char *seconds_words(struct moment *moment, double seconds);
