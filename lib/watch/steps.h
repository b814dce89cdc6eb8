// The work on an incident or a baseline. Each step runs in a child, and returns its exit status.
#pragma once

#include "watch/folder.h"
#include "watch/sensor.h"

struct incident {
	const struct settings *settings;
	const struct subject *subject;
	const char *store;

	struct arena arena;
	const struct alarm *alarm; // NULL for a baseline
	const char *baseline;      // the stream to compare with, or NULL
	struct folder folder;      // its path is NULL if it could not be made
	uint64_t number;
};

enum {
	EXIT_UNWELL = 1, // from judge_baseline: it cannot serve as one
	MOST_BASELINE_TRIES = 3,
};

typedef int step(struct incident *incident);
step take_capture, write_reports, send_alert, judge_baseline;

const char *stream_of(struct incident *incident);
