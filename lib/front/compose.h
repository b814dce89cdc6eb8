// From the front end's verbs and options to a pipeline.
#pragma once

#include "front/pipeline.h"

struct request {
	const char *verb;
	struct cli_words files, pids, debug_dirs, rules;
	const char *executable, *sysroot, *perf_map, *observe, *output, *format, *colour, *fail_on;
	bool use_debuginfod, with_children, never_stops, is_full, uses_gcore, replaces;
	bool shows_all, wants_summary, wants_contention, wants_values;
};

bool is_verb(const char *word);

// An operand that is a number, and no file, is a process.
void add_operand(struct request *request, const char *operand);

// Ends the program if the request makes no sense.
void compose(const struct request *request, struct pipeline *pipeline);
