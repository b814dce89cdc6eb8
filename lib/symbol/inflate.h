// Compressed sections. libdw would inflate every one, with zlib; most we never read.
#pragma once

#include "symbol/image.h"

// A debug section by its plain name, or its older .zdebug form.
Elf_Scn *image_debug_section(const struct image *image, const char *name);

// If the image has compressed debug sections: an image in memory with only those sections that
// names, lines and unwinding need, inflated. Otherwise NULL.
// Meanwhile runs while another thread inflates the largest.
struct image *image_inflated(const struct image *image, void (*meanwhile)(void *), void *context);

// The image inside .gnu_debugdata (MiniDebugInfo), or NULL.
struct image *image_mini_debug(const struct image *image);
