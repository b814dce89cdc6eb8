// The operands of ap-gdb --stacks, which are read as facts/expand.h reads those of ap-stacks.
#pragma once

#include "gdb/script.h"

// No files means standard input. Returns false if a message has said what could not be read.
bool operands_expand(struct gdb *gdb, struct search *search, char *const *files);
