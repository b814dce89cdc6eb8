#include "facts/resolve.h"

#include "facts/process.h"

#include <string.h>

struct known_module {
	struct binary *binary;
	uint64_t start; // as loaded; 0 if unknown
	uint64_t base;  // the file's own address for that
};

static const char *module_key(struct resolver *resolver, const char *pid, const char *name)
{
	return arena_format(resolver->arena, "%s/%s", or_else(pid, "-"), name);
}

// Without exe=, the program is the module that has its name, or is called like no library.
static bool is_program(const struct resolver *resolver, const char *pid, const char *path)
{
	const char *exe = map_get_string(&resolver->programs, or_else(pid, "-"));
	if (exe)
		return same(exe, path);
	return same(base_name(resolver->search->executable), base_name(path)) ||
	       (!strstr(base_name(path), ".so") && *path != '[');
}

// Only a build id shows that a file on this machine is the one that ran. Without one, the user
// must vouch for it with -e or --sysroot.
static struct binary *load_binary(struct resolver *resolver, struct writer *out,
                                  const struct record *module)
{
	struct search *search = resolver->search;
	const char *path = module->field[MODULE_PATH], *id = module->field[MODULE_BUILD_ID];
	bool is_given = search->executable && is_program(resolver, module->field[MODULE_PID], path);
	if (map_get_string(&search->binaries, id))
		return map_get_string(&search->binaries, id);
	if (!id && !is_given && !search->sysroot)
		return NULL;
	struct image *image =
		is_given ? image_open(NULL, search->executable) : image_open(search->sysroot, path);
	if (image && id && !same(image->build_id, id)) {
		WRITE_WARNING(out, "mismatch",
		              "%s is not the build that ran, and is not used: its "
		              "build id is %s, but the stream's is %s",
		              image->path, or_else(image->build_id, "unknown"), id);
		image_close(image);
		image = NULL;
	}
	if (!image && id)
		image = search_executable(search, id);
	struct binary *binary = binary_new(search, image, image ? image->build_id : id, path);
	if (id && image)
		*map_slot_string(&search->arena, &search->binaries, id) = binary;
	return binary;
}

static void resolve_module(struct resolver *resolver, struct writer *out,
                           const struct record *record)
{
	struct binary *binary =
		record->field[MODULE_PATH] ? load_binary(resolver, out, record) : NULL;
	const char *had = record->field[MODULE_SYMBOLS];
	if (!binary || same(had, "dwarf") || same(had, binary_symbols(binary))) {
		write_record(out, record);
	} else {
		write_start(out, RECORD_MODULE);
		write_columns_of(out, record, MODULE_PID, MODULE_BUILD_ID);
		write_text(out, binary_symbols(binary));
		write_columns_of(out, record, MODULE_PATH, MODULE_PATH);
		write_tags_of(out, record, NULL);
		write_end(out);
	}
	if (!binary)
		return;
	struct known_module *module = NEW(resolver->arena, struct known_module);
	const Elf64_Phdr *first =
		image_segment(binary->image ? binary->image : binary->debug, PT_LOAD);
	*module = (struct known_module){ binary, record_number(record, MODULE_START),
		                         first ? first->p_vaddr & ~(uint64_t)(PAGE - 1) : 0 };
	const char *key = module_key(resolver, record->field[MODULE_PID],
	                             base_name(record->field[MODULE_PATH]));
	*map_slot_string(resolver->arena, &resolver->modules, key) = module;
}

// From offset=; from a function's name and delta=; or from the pc, if the module cannot move.
static uint64_t address_in_file(const struct known_module *module, const struct record *frame)
{
	uint64_t offset, pc = record_number(frame, FRAME_PC);
	if (parse_number(record_tag(frame, "offset"), &offset))
		return module->base + offset;
	if (parse_number(record_tag(frame, "delta"), &offset) && frame->field[FRAME_FUNCTION]) {
		const struct elf_symbol *symbol = symtab_named(
			binary_symtab(module->binary),
			or_else(record_tag(frame, "symbol"), frame->field[FRAME_FUNCTION]));
		return symbol ? symbol->address + offset : 0;
	}
	if (module->start && pc > module->start)
		return pc - module->start + module->base;
	return module->base && pc > module->base ? pc : 0;
}

static const struct site *site_of(struct resolver *resolver, const struct record *frame)
{
	const char *name = frame->field[FRAME_MODULE], *via = record_tag(frame, "via");
	if (frame->field[FRAME_FILE] || !name || record_flag(frame, "inline") ||
	    record_tag(frame, "lang"))
		return NULL;
	const char *pid = map_get_string(&resolver->threads, frame->field[FRAME_TID]);
	const struct known_module *module =
		map_get_string(&resolver->modules, module_key(resolver, pid, name));
	uint64_t address = module ? address_in_file(module, frame) : 0;
	if (!address)
		return NULL;
	bool is_exact = via ? same(via, "regs") || same(via, "signal")
	                    : !record_number(frame, FRAME_DEPTH) && !record_flag(frame, "return");
	const struct site *site = binary_site(module->binary, address - !is_exact);
	bool adds =
		site->places[0].file || (site->places[0].function && !frame->field[FRAME_FUNCTION]);
	return adds ? site : NULL;
}

static void resolve_frame(struct resolver *resolver, struct writer *out, const struct record *frame)
{
	if (!same(resolver->tid, frame->field[FRAME_TID]))
		resolver->added = 0;
	resolver->tid = frame->field[FRAME_TID];
	const struct site *site = site_of(resolver, frame);
	if (!site && !resolver->added) {
		write_record(out, frame);
		return;
	}
	size_t depth = record_number(frame, FRAME_DEPTH) + resolver->added,
	       count = site ? site->count : 1;
	for (size_t i = 0; i < count; i++) {
		WRITE_TEXTS(out, RECORD_FRAME, resolver->tid);
		write_count(out, depth + i);
		write_columns_of(out, frame, FRAME_PC, site ? FRAME_PC : FRAME_LINE);
		if (site)
			write_place(out, &site->places[i]);
		write_columns_of(out, frame, FRAME_MODULE, FRAME_MODULE);
		write_flag(out, "inline", i + 1 < count);
		write_tags_of(out, frame, NULL);
		write_end(out);
	}
	resolver->added += count - 1;
}

static void remember(struct resolver *resolver, struct map *map, const char *key, const char *value)
{
	*map_slot_string(resolver->arena, map, or_else(key, "-")) = (void *)value;
}

void resolve_record(struct resolver *resolver, struct writer *out, const struct record *record)
{
	if (record->type == RECORD_PROCESS)
		remember(resolver, &resolver->programs, record->field[PROCESS_PID],
		         record_tag(record, "exe"));
	if (record->type == RECORD_THREAD)
		remember(resolver, &resolver->threads, record->field[THREAD_TID],
		         record->field[THREAD_PID]);
	if (record->type == RECORD_MODULE)
		resolve_module(resolver, out, record);
	else if (record->type == RECORD_FRAME)
		resolve_frame(resolver, out, record);
	else
		write_record(out, record);
}
