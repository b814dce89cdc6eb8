// The threads of one process that are in the very same place in every sample of both streams.

#include "diff/comparison.h"

#include <inttypes.h>

// Returns false if nothing shows where the thread is, or it was seen to wake.
static bool add_position(struct text *position, const struct thread *thread)
{
	bool has_address = false;
	EACH (frame, thread->frames) {
		const char *const *field = frame->record->field;
		has_address |= field[FRAME_PC] != NULL;
		text_add_string(position,
		                or_else(field[FRAME_PC], or_else(field[FRAME_LINE], "-")));
		text_add_char(position, ' ');
	}
	uint64_t stack_pointer = 0;
	thread_register(thread, STACK_POINTER, &stack_pointer);
	text_format(position, "%" PRIx64 " %s", stack_pointer,
	            thread_is(thread, "blocked") ? or_else(thread->object, "") : "");
	return has_address && !thread_tag(thread, "moved") &&
	       !record_tag_number(thread->record, "switches", 0);
}

static const char *key_of(struct arena *arena, const struct thread *thread)
{
	return arena_format(arena, "%s %s", thread->process->pid, thread->tid);
}

void stills_note(struct arena *arena, struct side *side, const struct moment *moment,
                 const struct thread *thread, struct stack *stack)
{
	const char *key = key_of(moment->arena, thread);
	struct still *still = map_get_string(&side->still_by_key, key);
	bool is_in_running = side->samples == 1 || (still && still->samples + 1 == side->samples);
	CLEANUP(text_free) struct text position = { 0 };
	if (side->is_profile || !is_in_running || !add_position(&position, thread))
		return;
	if (!still) {
		still = *PUSH(arena, side->stills) = NEW(arena, struct still);
		*still = (struct still){
			arena_string(arena, key),
			arena_string(arena, thread->tid),
			arena_string(arena, thread->name),
			arena_string(arena, record_tag(moment->batch->snapshot, "host")),
			arena_string(arena, record_tag(thread->process->record, "start")),
			arena_string(arena, position.bytes),
			stack,
		};
		*map_slot_string(arena, &side->still_by_key, key) = still;
	}
	still->samples += same(still->position, position.bytes);
}

// A core from the kernel has neither a host nor a start time.
static bool agree(const char *a, const char *b)
{
	return !a || !b || same(a, b);
}

static bool is_unmoved(const struct side sides[SIDES], const struct still *after)
{
	const struct still *before = map_get_string(&sides[GOOD].still_by_key, after->key);
	return before && before->samples == sides[GOOD].samples &&
	       after->samples == sides[BAD].samples && same(before->position, after->position) &&
	       agree(before->host, after->host) && agree(before->start, after->start);
}

void stills_write(const struct comparison *comparison, struct writer *out)
{
	EACH (each, comparison->sides[BAD].stills) {
		const struct still *still = *each;
		if (!is_unmoved(comparison->sides, still))
			continue;
		WRITE_TEXTS(out, RECORD_CHANGE, "unmoved", still->tid, "1", "1");
		write_tag(out, "stack", still->stack->match->tid);
		write_tag(out, "note", still->name);
		write_end(out);
	}
}
