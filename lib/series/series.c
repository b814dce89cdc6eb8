#include "series/series.h"

void history_add(struct history *history, struct moment *moment)
{
	const char *id = record_tag(moment->batch->snapshot, "series");
	if (!id)
		return;
	void **slot = map_slot_string(&history->arena, &history->by_id, id);
	if (!*slot) {
		struct series *series = *slot = NEW(&history->arena, struct series);
		*series = (struct series){ arena_string(&history->arena, id), &history->arena };
	}
	struct series *series = moment->series = *slot;
	series->samples++;
	note_heap(series, moment);
}

void history_free(struct history *history)
{
	arena_free(&history->arena);
}
