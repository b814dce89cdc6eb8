// What -f chooses: how a whole input becomes standard output.
#pragma once

#include "render/report.h"

struct rendering {
	const struct output *output;
	const struct view *view;
	bool has_colour, shows_all;
};

struct printer {
	const struct rendering *rendering;
	struct arena arena; // lasts to the end
	struct text out;    // is written after each step
	void *state;        // the output's own; NULL at first
	size_t reports;     // before this one
	struct why trouble; // a step that explains something here ends the run
};

// A step of an output. Each is optional.
typedef void moment_step(struct printer *printer, struct moment *moment);
typedef void final_step(struct printer *printer);

struct output {
	const char *name;
	moment_step *sample; // for every snapshot, in order
	moment_step *report; // for a snapshot outside any series, and for the last of each series
	final_step *finish;  // if there was a snapshot at all
	moment_step *aside;  // for loose lines that give nothing to report, such as comments
};

const struct output *output_named(const char *name); // or NULL

// The output's own state, zeroed on first use.
#define STATE_OF(printer, type)                       \
	((type *)((printer)->state ? (printer)->state \
	                           : ((printer)->state = NEW(&(printer)->arena, type))))

// Writes what has gathered, if it is much. For a step whose output may be large.
void printer_relieve(struct printer *printer);
void printer_flush(struct printer *printer);

// The steps, for the table.
moment_step json_add_snapshot, json_add_aside, sum_stacks, dot_add_graph, html_add_sample,
	html_add_report, buckets_add;
final_step json_finish, folded_finish, flame_finish, dot_finish, html_finish, buckets_finish;
