// Changes that keep an input well-formed, so that it gets past the parser to the code behind.

#include "fuzz.h"
#include "patch.h"

#include <stdlib.h>

static size_t below(size_t limit)
{
	return limit ? (size_t)random() % limit : 0;
}

struct piece {
	size_t start, size;
};

// A random run of bytes between two of the stops.
static struct piece any_piece(const struct text *text, const char *stops)
{
	size_t start = below(text->length), end = start;
	while (start && !strchr(stops, text->bytes[start - 1]))
		start--;
	while (end < text->length && !strchr(stops, text->bytes[end]))
		end++;
	return (struct piece){ start, end - start };
}

static void replace(struct text *text, struct piece old, const char *new, size_t size)
{
	struct text changed = { 0 };
	text_add(&changed, text->bytes, old.start);
	text_add(&changed, new, size);
	text_add(&changed, text->bytes + old.start + old.size, text->length - old.start - old.size);
	text_clear(text);
	text_add(text, changed.bytes, changed.length);
	text_free(&changed);
}

static bool is_number(const struct text *text, struct piece piece)
{
	return piece.size && text->bytes[piece.start] >= '0' && text->bytes[piece.start] <= '9';
}

// A number stays one, and either kind of value may become another from the input, or "not given".
static void change_value(struct text *text)
{
	static const char *const numbers[] = { "0", "1", "2", "4294967296", "9999999999999999999" };
	static const char *const addresses[] = { "0x0", "0x1", "0xffffffffffffffff" };
	struct piece old = any_piece(text, "\t\n="), other = old;
	if (!old.start || text->bytes[old.start - 1] == '\n' ||
	    text->bytes[old.start + old.size] == '=')
		return;
	bool is_address = starts_with(text->bytes + old.start, "0x");
	for (int tries = 0; tries < 50 && other.start == old.start; tries++) {
		struct piece candidate = any_piece(text, "\t\n=");
		if (is_number(text, candidate) == is_number(text, old) &&
		    starts_with(text->bytes + candidate.start, "0x") == is_address)
			other = candidate;
	}
	const char *extreme =
		is_address ? addresses[below(COUNT(addresses))] : numbers[below(COUNT(numbers))];
	size_t choice = below(3);
	if (choice == 0)
		replace(text, old, "-", 1);
	else if (choice == 1 && is_number(text, old))
		replace(text, old, extreme, strlen(extreme));
	else
		replace(text, old, text->bytes + other.start, other.size);
}

static void change_line(struct text *text)
{
	struct piece line = any_piece(text, "\n"), place = { any_piece(text, "\n").start };
	line.size += line.start + line.size < text->length;
	if (below(2))
		replace(text, line, "", 0);
	else
		replace(text, place, text->bytes + line.start, line.size);
}

void mutate_records(struct text *input)
{
	for (size_t changes = 1 + below(8); changes; changes--)
		(below(4) ? change_value : change_line)(input);
}

void mutate_patches(struct text *input)
{
	char fresh[4 * PATCH_SIZE];
	for (size_t i = 0; i < sizeof fresh; i++)
		fresh[i] = (char)random();
	size_t count = (input->length - 1) / PATCH_SIZE;
	struct piece old = { 1 + below(count) * PATCH_SIZE, count ? below(2) * PATCH_SIZE : 0 };
	replace(input, old, fresh, (1 + below(4)) * PATCH_SIZE);
}

void mutate_bytes(struct text *input)
{
	for (size_t changes = 1 + below(8); changes; changes--) {
		size_t to = below(input->length), from = below(input->length), size = below(32);
		if (below(2))
			input->bytes[to] = (char)random();
		else
			memmove(input->bytes + to, input->bytes + from,
			        MIN(size, input->length - MAX(to, from)));
	}
}

size_t mutate_within(mutation *change, uint8_t *bytes, size_t size, size_t room)
{
	CLEANUP(text_free) struct text input = { 0 };
	if (!size)
		return 0;
	text_add(&input, bytes, size);
	change(&input);
	size = MIN(input.length, room);
	memcpy(bytes, input.bytes, size);
	return size;
}
