#include "gdb/variables.h"

#include <string.h>

enum { MOST_VARIABLES = 24, LONGEST_NAME = 80, LONGEST_VALUE = 200 };

// Cuts between characters.
static const char *shortened(struct arena *arena, const char *text, size_t longest)
{
	if (strlen(text) <= longest)
		return text;
	size_t length = longest - strlen("...");
	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	return arena_format(arena, "%.*s...", (int)length, text);
}

// With auto-loading off, gdb has no printer for libstdc++'s string, and its text would come only
// after the allocator has used up the room.
static const char *without_string_innards(struct arena *arena, const char *text)
{
	static const char pointer[] = "_M_p = ";
	const char *start = starts_with(text, "{_M_dataplus = {") ? strstr(text, pointer) : NULL;
	const char *end = start ? strstr(start, "}, _M_string_length = ") : NULL;
	if (!end)
		return text;
	start += strlen(pointer);
	return arena_copy(arena, start, (size_t)(end - start));
}

static const char *brief(struct arena *arena, const char *text)
{
	if (starts_with(text, "<error") && strstr(text, "max-value-size"))
		return "<too large>";
	const char *referred = *text == '@' ? strstr(text, ": ") : NULL;
	if (referred)
		text = arena_format(arena, "%.*s: %s", (int)(referred - text), text,
		                    without_string_innards(arena, referred + 2));
	return shortened(arena, without_string_innards(arena, text), LONGEST_VALUE);
}

static bool is_worth_a_line(const struct mi *variable)
{
	const char *name = mi_text(variable, "name"), *text = mi_text(variable, "value");
	return name && text && !same(name, "__PRETTY_FUNCTION__") && !same(name, "__func__") &&
	       (mi_text(variable, "arg") || !same(text, "<optimized out>"));
}

// gdb lists the innermost block first, and so may put locals before the arguments.
void write_variables(struct writer *out, const struct record *frame, const struct gdb_frame *match)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	size_t count = 0;
	static const char *const kinds[] = { "arg", "local" };
	for (size_t kind = 0; kind < COUNT(kinds); kind++) {
		for (const struct mi *at = match->variables; at; at = at->next) {
			if (!same(kinds[kind], mi_text(at, "arg") ? "arg" : "local") ||
			    !is_worth_a_line(at) || ++count > MOST_VARIABLES)
				continue;
			WRITE_TEXTS(out, RECORD_VALUE, frame->field[FRAME_TID],
			            frame->field[FRAME_DEPTH], kinds[kind],
			            shortened(&arena, mi_text(at, "name"), LONGEST_NAME),
			            brief(&arena, mi_text(at, "value")));
			write_end(out);
		}
	}
	if (count <= MOST_VARIABLES)
		return;
	WRITE_TEXTS(out, RECORD_VALUE, frame->field[FRAME_TID], frame->field[FRAME_DEPTH], "local",
	            "...", arena_format(&arena, "<%zu more>", count - MOST_VARIABLES));
	write_end(out);
}
