#include "gdb/load.h"

#include "base/outfile.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// A file that the core carries is only in our memory.
static const char *share_image(struct script *script, const struct image *image)
{
	if (image->fd >= 0)
		return script_share(script, image->fd);
	CLEANUP(close_fd) int copy = memfd_create("module", MFD_CLOEXEC);
	return script_share(script, write_all(copy, image->bytes, image->size) ? copy : -1);
}

static void make_directory(struct script *script, const char *path)
{
	if (mkdir(path, 0700) == 0)
		*PUSH(&script->arena, script->made) = path;
}

static bool start_links(struct script *script)
{
	struct arena *arena = &script->arena;
	const char *place = getenv("TMPDIR");
	char *top = arena_format(arena, "%s/ap-gdb.XXXXXX", place && *place ? place : "/tmp");
	if (!mkdtemp(top))
		return false;
	*PUSH(arena, script->made) = top;
	script->links = arena_format(arena, "%s/.build-id", top);
	make_directory(script, script->links);
	CLEANUP(close_fd) int directory = open(top, O_PATH | O_CLOEXEC);
	script_ask(script, "-gdb-set debug-file-directory %s", script_share(script, directory));
	return true;
}

// No command names a module's debug file, so gdb gets a debug directory that holds only ours.
static bool link_debug_file(struct script *script, const struct image *image)
{
	if (!image->build_id || (!script->links && !start_links(script)))
		return false;
	struct arena *arena = &script->arena;
	const char *folder = arena_format(arena, "%s/%.2s", script->links, image->build_id);
	const char *link = arena_format(arena, "%s/%s.debug", folder, image->build_id + 2);
	make_directory(script, folder);
	if (symlink(share_image(script, image), link) < 0)
		return false;
	*PUSH(arena, script->made) = link;
	return true;
}

static void add_symbols(struct script *script, const struct image *image, uint64_t bias)
{
	script_ask(script, "add-symbol-file %s -o 0x%" PRIx64, share_image(script, image), bias);
}

void load_module(struct script *script, const struct module *module)
{
	struct binary *binary = module->binary;
	if (!binary)
		return;
	if (image_section(binary->debug, ".gnu_debugaltlink") ||
	    image_section(binary->image, ".gnu_debugaltlink"))
		binary_site(binary, 0); // finds the file that dwz made
	if (binary->shared)
		link_debug_file(script, binary->shared);
	bool is_linked = binary->image && binary->debug && link_debug_file(script, binary->debug);
	if (binary->image)
		add_symbols(script, binary->image, module->bias);
	if (binary->debug && !is_linked)
		add_symbols(script, binary->debug, module->bias);
}
