// ap-render's work: a report for each snapshot, or for the last of each series.
#pragma once

#include "render/report.h"

struct rendering {
	const struct format *format;
	const struct view *view;
	bool has_colour, shows_all;
};

// Writes to standard output. Returns false after a message about the input.
bool render_files(const struct rendering *rendering, const struct rules *rules, char *const *files);
