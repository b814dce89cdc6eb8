// Running other programs, with no shell in between.
#pragma once

#include "base/why.h"

#include <sys/types.h>

// Starts a program from PATH with the given descriptors as its standard input and output; a
// negative one is inherited. Returns -1 with an explanation if it cannot be run.
pid_t spawn(const char *const *argv, int input, int output, struct why *why);

// Waits for it. Returns its exit status, or 128 and the signal that ended it.
int await_exit(pid_t child);

// The path of one of our tools: beside this program if it is there, or else just its name.
const char *tool_path(struct arena *arena, const char *name);
