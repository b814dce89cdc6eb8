// Hash maps that live in an arena. A zeroed map is empty.
#pragma once

#include "base/memory.h"

struct map {
	struct map_table *entries; // NULL while it is empty
};

// The value under the key, or NULL.
void *map_get(const struct map *map, const void *key, size_t size);
void *map_get_string(const struct map *map, const char *key); // a NULL key has no value
void *map_get_number(const struct map *map, uint64_t key);

// Where the key's value is kept, which holds NULL if the key is new. The key is copied.
void **map_slot(struct arena *arena, struct map *map, const void *key, size_t size);
void **map_slot_string(struct arena *arena, struct map *map, const char *key);
void **map_slot_number(struct arena *arena, struct map *map, uint64_t key);

// For a map that serves as a set: adds the key, and tells whether it was new.
bool map_add_string(struct arena *arena, struct map *map, const char *key);
bool map_add_number(struct arena *arena, struct map *map, uint64_t key);
