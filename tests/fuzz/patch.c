#include "patch.h"

#include <string.h>

struct patch {
	uint16_t group, word;
	uint8_t how, shift;
	uint16_t value;
};
_Static_assert(sizeof(struct patch) == PATCH_SIZE, "mutate_patches goes by this size");

void words_add(struct words *words, uint64_t key, uint8_t *bytes, size_t size, uint64_t address)
{
	struct arena *arena = &words->arena;
	for (size_t at = 0; at + 8 <= size; at += 8) {
		if (!map_add_number(arena, &words->seen, (uintptr_t)(bytes + at)))
			continue;
		void **slot = map_slot_number(arena, &words->by_key, key);
		if (!*slot)
			*slot = *PUSH(arena, words->groups) = NEW(arena, word_group);
		word_group *group = *slot;
		*PUSH(arena, *group) = (struct word){ bytes + at, address + at };
	}
}

static uint64_t value_of(const struct word *word)
{
	uint64_t value;
	memcpy(&value, word->bytes, sizeof value);
	return value;
}

static const word_group *group_at(const struct words *words, size_t index)
{
	return words->groups.at[index % words->groups.count];
}

// In a large group, the choice still reaches to its end.
static const struct word *word_at(const word_group *group, uint16_t index)
{
	size_t stride = group->count / UINT16_MAX + 1;
	return &group->at[index * stride % group->count];
}

static uint64_t with_field(uint64_t word, unsigned shift, unsigned bits, uint64_t field)
{
	shift = shift * bits % 64;
	uint64_t mask = (((uint64_t)1 << bits) - 1) << shift;
	return (word & ~mask) | (field << shift & mask);
}

// Values from other words, and the addresses of others, make cycles and confusions of type.
static uint64_t patched(const struct words *words, const struct patch *patch,
                        const struct word *word)
{
	uint64_t old = value_of(word), small = (uint64_t)(int16_t)patch->value;
	const struct word *near = word_at(group_at(words, patch->group), patch->value);
	const struct word *far = word_at(group_at(words, patch->value), patch->shift);
	uint64_t extreme = ((uint64_t)1 << patch->value % 64) - patch->value / 64 % 2;
	const uint64_t choices[] = {
		0,
		small,
		extreme,
		old + small,
		old + 8 * (uint64_t)(int8_t)patch->shift,
		old ^ (uint64_t)1 << patch->shift % 64,
		with_field(old, patch->shift, 8, small),
		with_field(old, patch->shift, 16, small),
		with_field(old, patch->shift, 32, small),
		with_field(old, patch->shift, 32, extreme),
		value_of(near),
		value_of(far),
		word->address - 8 * (uint64_t)(patch->shift % 32),
		near->address,
		far->address,
	};
	return choices[patch->how % COUNT(choices)];
}

struct undo patches_apply(const struct words *words, const uint8_t *input, size_t size)
{
	struct undo undo = { 0 };
	for (struct patch patch; undo.count < MIN(size / sizeof patch, MOST_PATCHES);
	     undo.count++) {
		memcpy(&patch, input + undo.count * sizeof patch, sizeof patch);
		const struct word *word = word_at(group_at(words, patch.group), patch.word);
		undo.words[undo.count].bytes = word->bytes;
		undo.words[undo.count].value = value_of(word);
		uint64_t value = patched(words, &patch, word);
		memcpy(word->bytes, &value, sizeof value);
	}
	return undo;
}

void patches_undo(struct undo *undo)
{
	while (undo->count--)
		memcpy(undo->words[undo->count].bytes, &undo->words[undo->count].value, 8);
}
