// Symbol names as a programmer wrote them.
#pragma once

#include "base/text.h"

bool is_mangled(const char *name);

// Demangles C++ and Rust, without parameters, and drops versions and the compiler's suffixes.
const char *readable_name(struct arena *arena, const char *name);
