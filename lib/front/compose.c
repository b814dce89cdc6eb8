#include "front/compose.h"

#include "base/lines.h"
#include "base/text.h"
#include "compress/unpack.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct verb {
	const char *name;
	size_t filters; // how many of the filters below it runs
	const char *view, *other_view;
} verbs[] = {
	{ "analyze", 3 },
	{ "report", 3 },
	{ "threads", 1, "threads", "summary" },
	{ "locks", 2, "locks", "contention" },
	{ "capture" },
};

static const char *const filters[] = { "ap-classify", "ap-locks", "ap-hypo" };

static const struct {
	const char *extension, *format;
} formats[] = { { ".md", "markdown" }, { ".markdown", "markdown" }, { ".txt", "text" } };

static const struct verb *verb_named(const char *word)
{
	for (size_t i = 0; i < COUNT(verbs); i++)
		if (same(verbs[i].name, word))
			return &verbs[i];
	return NULL;
}

bool is_verb(const char *word)
{
	return verb_named(word);
}

void add_operand(struct request *request, const char *operand)
{
	bool is_pid =
		*operand && !operand[strspn(operand, "0123456789")] && access(operand, F_OK) < 0;
	cli_add_word(is_pid ? &request->pids : &request->files, operand);
}

// A stream that has lost its tabs counts too, so that its reader can say so.
static bool begins_stream(const char *line)
{
	static const char *const beginnings[] = { "snapshot*",  "\"snapshot*", "core\t*",
		                                  "process\t*", "thread\t*",   "frame\t*" };
	for (size_t i = 0; i < COUNT(beginnings); i++)
		if (glob_match(beginnings[i], line))
			return true;
	return false;
}

// Text that is no stream. Only a regular file can be looked at without using it up.
static bool is_backtrace(const char *path)
{
	struct stat status;
	struct why why;
	CLEANUP(lines_close) struct lines lines = { 0 };
	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || !lines_open(&lines, path, &why))
		return false;
	char start[8] = { 0 };
	if (pread(lines.fd, start, sizeof start, 0) <= 0 || starts_with(start, "\177ELF") ||
	    compression_of(start, sizeof start))
		return false;
	char *line;
	for (size_t length; lines_next(&lines, &line, &length, &why);)
		if (length && (*line != '#' || hex_digit(line[1]) >= 0))
			return !begins_stream(line);
	return false;
}

static void add_files(struct pipeline *pipeline, command *stage, struct cli_words files)
{
	bool has_dash = false;
	for (size_t i = 0; i < files.count; i++)
		has_dash |= files.at[i][0] == '-' && files.at[i][1];
	add_flag(pipeline, stage, "--", has_dash);
	for (size_t i = 0; i < files.count; i++)
		add_word(pipeline, stage, files.at[i]);
}

static void add_capture_options(const struct request *request, struct pipeline *pipeline,
                                command *stage)
{
	add_options(pipeline, stage, "-p", request->pids);
	add_flag(pipeline, stage, "--children", request->with_children);
	add_option(pipeline, stage, "--observe", request->observe);
	add_flag(pipeline, stage, "--no-stop", request->never_stops);
}

static void add_search_options(const struct request *request, struct pipeline *pipeline,
                               command *stage)
{
	add_option(pipeline, stage, "-e", request->executable);
	add_option(pipeline, stage, "--sysroot", request->sysroot);
	add_options(pipeline, stage, "--debug-dir", request->debug_dirs);
	add_flag(pipeline, stage, "--debuginfod", request->use_debuginfod);
	add_option(pipeline, stage, "--perf-map", request->perf_map);
}

static void compose_capture(const struct request *request, struct pipeline *pipeline)
{
	if (request->files.count || !request->pids.count)
		cli_misuse("capture takes a process: give --pid PID");
	if (request->fail_on || request->format || request->rules.count || request->wants_values)
		cli_misuse("capture makes no report; give --fail-on, --format, --rules or --values "
		           "when you read its core");
	command *stage = add_stage(pipeline, "ap-capture");
	add_capture_options(request, pipeline, stage);
	add_option(pipeline, stage, "-o", request->output);
	add_flag(pipeline, stage, "--full", request->is_full);
	add_flag(pipeline, stage, "--gcore", request->uses_gcore);
	add_flag(pipeline, stage, "--force", request->replaces);
}

static void add_source(const struct request *request, struct pipeline *pipeline)
{
	bool is_text = request->files.count;
	for (size_t i = 0; i < request->files.count; i++)
		is_text = is_text && is_backtrace(request->files.at[i]);
	if (is_text)
		add_files(pipeline, add_stage(pipeline, "ap-import"), request->files);
	command *stage = add_stage(pipeline, "ap-stacks");
	add_search_options(request, pipeline, stage);
	add_capture_options(request, pipeline, stage);
	if (!is_text)
		add_files(pipeline, stage, request->files);
}

static void check_request(const struct request *request, const struct verb *verb)
{
	if (!request->files.count && !request->pids.count)
		cli_misuse("name a core or a process");
	if (request->is_full || request->uses_gcore)
		cli_misuse("--full and --gcore go with capture");
	if (request->wants_values && request->pids.count)
		cli_misuse("--values needs a core, since gdb never attaches: run autopsy capture "
		           "--full first");
	if (request->wants_summary && !same(verb->name, "threads"))
		cli_misuse("--summary goes with threads");
	if (request->wants_contention && !same(verb->name, "locks"))
		cli_misuse("--contention goes with locks");
	if (request->fail_on && verb->filters < COUNT(filters))
		cli_misuse("--fail-on goes with analyze or report");
	struct stat output, input;
	for (size_t i = 0;
	     request->output && stat(request->output, &output) == 0 && i < request->files.count;
	     i++)
		if (stat(request->files.at[i], &input) == 0 && input.st_ino == output.st_ino &&
		    input.st_dev == output.st_dev)
			cli_misuse("--output would replace the input %s", request->files.at[i]);
}

static const char *format_for(const struct request *request, const struct verb *verb)
{
	for (size_t i = 0; i < COUNT(formats) && !request->format; i++)
		if (ends_with(request->output, formats[i].extension))
			return formats[i].format;
	return or_else(request->format, same(verb->name, "report") ? "markdown" : NULL);
}

void compose(const struct request *request, struct pipeline *pipeline)
{
	const struct verb *verb = verb_named(or_else(request->verb, "analyze"));
	if (same(verb->name, "capture")) {
		compose_capture(request, pipeline);
		return;
	}
	check_request(request, verb);
	add_source(request, pipeline);
	command *stage = NULL;
	for (size_t i = 0; i < verb->filters && i < COUNT(filters); i++) {
		stage = add_stage(pipeline, filters[i]);
		add_options(pipeline, stage, "--rules", request->rules);
	}
	add_option(pipeline, stage, "--fail-on", request->fail_on);
	if (request->wants_values)
		add_search_options(request, pipeline, add_stage(pipeline, "ap-gdb"));

	stage = add_stage(pipeline, "ap-render");
	add_option(pipeline, stage, "-f", format_for(request, verb));
	add_option(pipeline, stage, "--view",
	           request->wants_summary || request->wants_contention ? verb->other_view
	                                                               : verb->view);
	add_flag(pipeline, stage, "--all", request->shows_all);
	add_option(pipeline, stage, "--color", request->colour);
	add_options(pipeline, stage, "--rules", request->rules);
	pipeline->output = same(request->output, "-") ? NULL : request->output;
}
