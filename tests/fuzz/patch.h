// A fuzz input as patches to the words of something real, which is too large to be the input.
#pragma once

#include "base/map.h"

enum { PATCH_SIZE = 8, MOST_PATCHES = 16 };

struct word {
	uint8_t *bytes;
	uint64_t address; // by which the material's own pointers would name it
};

typedef LIST(struct word) word_group;

// A patch chooses a group before a word, so a few header words get as many as a large table.
struct words {
	struct arena arena;
	struct map by_key, seen;
	LIST(word_group *) groups;
};

// Adds each of the words among the bytes that is not yet there, to the group with that key.
void words_add(struct words *words, uint64_t key, uint8_t *bytes, size_t size, uint64_t address);

struct undo {
	size_t count;
	struct {
		uint8_t *bytes;
		uint64_t value;
	} words[MOST_PATCHES];
};

struct undo patches_apply(const struct words *words, const uint8_t *input, size_t size);
void patches_undo(struct undo *undo);
