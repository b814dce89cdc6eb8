// The time that a line of a log gives for itself.
#pragma once

#include "latency/duration.h"

struct stamp {
	struct span text;
	int64_t microseconds; // in the log's own zone, so only differences mean anything
	int64_t precision;
};

// Finds the first like 2026-12-25T08:30:12.25Z, 2026/12/25 08:30:12 or 25/Dec/2026:08:30:12.
bool find_stamp(struct span line, struct stamp *stamp);
