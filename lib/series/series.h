// What the filters remember of each series, as its samples go by.
#pragma once

#include "moment/frames.h"

struct series {
	const char *id;
	struct arena *arena;
	size_t samples; // so far, the moment's own included
	struct heap_history *heap;
};

struct history {
	struct arena arena;
	struct map by_id;
};

// Adds the moment to its series, if it has one, and sets its series.
void history_add(struct history *history, struct moment *moment);
void history_free(struct history *history);

// For the files beside this one.
void note_heap(struct series *series, struct moment *moment);
