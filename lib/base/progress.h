// A line of progress on standard error, if that is a terminal.
#pragma once

#include <stdint.h>

void show_progress(const char *doing, uint64_t done, uint64_t total); // in bytes
void end_progress(void);
