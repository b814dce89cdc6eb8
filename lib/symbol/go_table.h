// The table of functions that every Go program keeps for its own runtime, stripped or not.
#pragma once

#include "symbol/image.h"

// The header's layout since Go 1.18. The offsets count from the header.
struct go_header {
	uint32_t magic;
	uint8_t padding[2], instruction_size, pointer_size;
	uint64_t function_count, file_count, text;
	uint64_t names, units, files, programs, functions;
};

struct go_table {
	const uint8_t *bytes; // NULL if the file has no table that we can read
	size_t size;
	struct go_header header;
};

struct go_function {
	uint64_t entry;
	const char *name, *file; // no file where the line is that of an inlined call
	unsigned line;
	int32_t frame_size; // at the address; negative if unknown
	bool is_outermost, switches_stacks;
};

Elf_Data *go_table_section(const struct image *image); // or NULL
void go_table_open(struct go_table *table, const struct image *image);
bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function);
