#include "base/map.h"

#include <string.h>

// Eight bytes at a time; uthash's own function takes them one by one.
static unsigned hash(const char *key, size_t size)
{
	uint64_t sum = size;
	for (size_t at = 0; at < size; at += 8) {
		uint64_t word = 0;
		if (size >= 8)
			memcpy(&word, key + MIN(at, size - 8), 8);
		for (size_t i = 0; size < 8 && i < size; i++)
			word = word << 8 | (unsigned char)key[i];
		sum = (sum ^ word) * 0x9e3779b97f4a7c15;
		sum ^= sum >> 32;
	}
	return (unsigned)(sum * 0x9e3779b97f4a7c15 >> 32);
}
#define HASH_FUNCTION(key, size, result) ((result) = hash((const char *)(key), size))

// uthash expands these where a variable named arena is in scope.
#define uthash_malloc(size) arena_alloc(arena, size)
#define uthash_free(block, size) ((void)0)
#include <uthash.h>

struct map_entry {
	UT_hash_handle hh;
	void *value;
	char key[];
};

static struct map_entry *find(const struct map *map, const void *key, size_t size)
{
	struct map_entry *entry;
	HASH_FIND(hh, map->entries, key, size, entry);
	return entry;
}

void *map_get(const struct map *map, const void *key, size_t size)
{
	struct map_entry *entry = find(map, key, size);
	return entry ? entry->value : NULL;
}

void *map_get_string(const struct map *map, const char *key)
{
	return key ? map_get(map, key, strlen(key)) : NULL;
}

void *map_get_number(const struct map *map, uint64_t key)
{
	return map_get(map, &key, sizeof key);
}

void **map_slot(struct arena *arena, struct map *map, const void *key, size_t size)
{
	struct map_entry *entry = find(map, key, size);
	if (!entry) {
		entry = arena_alloc(arena, sizeof *entry + size);
		memcpy(entry->key, key, size);
		HASH_ADD_KEYPTR(hh, map->entries, entry->key, size, entry);
	}
	return &entry->value;
}

void **map_slot_string(struct arena *arena, struct map *map, const char *key)
{
	return map_slot(arena, map, key, strlen(key));
}

void **map_slot_number(struct arena *arena, struct map *map, uint64_t key)
{
	return map_slot(arena, map, &key, sizeof key);
}

static bool claim(void **slot)
{
	bool is_new = !*slot;
	*slot = slot;
	return is_new;
}

bool map_add_string(struct arena *arena, struct map *map, const char *key)
{
	return claim(map_slot_string(arena, map, key));
}

bool map_add_number(struct arena *arena, struct map *map, uint64_t key)
{
	return claim(map_slot_number(arena, map, key));
}
