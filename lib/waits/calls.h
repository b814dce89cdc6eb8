// Classifying by system call. Only wait.c uses this.
#pragma once

#include "waits/wait.h"

struct wait wait_in_call(struct moment *moment, const struct thread *thread);
