// ap-gdb as a stage: the arguments and locals of the threads that matter.
#pragma once

#include "gdb/script.h"
#include "moment/moment.h"

enum { DEFAULT_FRAMES = 6 };

struct values_options {
	struct gdb *gdb;
	struct search *search;
	struct cli_words threads; // none for those that matter
	uint64_t frames;          // of each thread
};

void values_derive(const struct values_options *options, struct moment *moment, struct writer *out);
