// Giving gdb the files that we found and checked, so that it looks for none itself.
#pragma once

#include "gdb/script.h"

// Does nothing for a module that has no file of the right build.
void load_module(struct script *script, const struct module *module);
