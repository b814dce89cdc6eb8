#include "watch/steps.h"

#include "base/outfile.h"
#include "watch/child.h"
#include "watch/tools.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

// A slow request is logged when it ends, so what is left of the stall may be short.
enum { HASTY_OBSERVE_MS = 10 };

static const char facts_name[] = "facts.ap", stream_name[] = "stream.ap",
		  report_name[] = "report.txt", page_name[] = "report.html",
		  diff_name[] = "diff.txt";

static const char *path_of(struct incident *incident, const char *name)
{
	return arena_format(&incident->arena, "%s/%s", or_else(incident->folder.path, ""), name);
}

const char *stream_of(struct incident *incident)
{
	return path_of(incident, stream_name);
}

static const char *path_if_there(struct incident *incident, const char *name)
{
	const char *path = path_of(incident, name);
	return incident->folder.path && access(path, F_OK) == 0 ? path : NULL;
}

// What we write holds the program's secrets.
static int run_into(struct incident *incident, struct pipeline *pipeline, const char *name)
{
	umask(077);
	pipeline->output = path_of(incident, name);
	int status = pipeline_run(pipeline);
	arena_free(&pipeline->arena);
	return status;
}

static int capture_with(struct incident *incident, const char *tool, bool wants_core)
{
	const struct capture_options *options = incident->subject->options;
	uint64_t observe_ms = options->observe_ms;
	if (observe_ms == UINT64_MAX && incident->alarm && incident->alarm->is_after_the_fact)
		observe_ms = HASTY_OBSERVE_MS;
	struct pipeline pipeline = { 0 };
	command *stage = add_source(&pipeline, tool, incident->subject);
	add_flag(&pipeline, stage, "--no-stop", options->never_stops);
	add_flag(&pipeline, stage, "--full", wants_core && options->is_full && incident->alarm);
	if (observe_ms != UINT64_MAX)
		add_option(&pipeline, stage, "--observe",
		           arena_format(&pipeline.arena, "%" PRIu64, observe_ms));
	if (wants_core)
		add_option(&pipeline, stage, "-o",
		           options->with_children ? incident->folder.path
		                                  : path_of(incident, "core"));
	else
		add_options(&pipeline, stage, "--debug-dir", incident->settings->given->debug_dirs);
	return subject_has_ended(incident->subject) ? EXIT_TROUBLE
	                                            : run_into(incident, &pipeline, facts_name);
}

// For each core: its share of the budget, and of half the free space.
static uint64_t room_for_core(struct incident *incident)
{
	struct statvfs disk;
	uint64_t room = incident->settings->budget;
	if (fstatvfs(incident->folder.fd, &disk) == 0)
		room = MIN(room, disk.f_bavail * disk.f_frsize / 2);
	return room / subject_family(&incident->arena, incident->subject).count;
}

int take_capture(struct incident *incident)
{
	struct rlimit usual, tight;
	getrlimit(RLIMIT_FSIZE, &usual);
	tight = (struct rlimit){ MIN(room_for_core(incident), usual.rlim_cur), usual.rlim_max };
	setrlimit(RLIMIT_FSIZE, &tight);
	int status = capture_with(incident, "ap-capture", true);
	setrlimit(RLIMIT_FSIZE, &usual);
	if (status && !subject_has_ended(incident->subject)) {
		complain("trying again without a core, for which there was room of %s",
		         size_words(&incident->arena, tight.rlim_cur));
		status = capture_with(incident, "ap-stacks", false);
	}
	return status;
}

static void read_stream(struct incident *incident, struct batch *batch)
{
	char *files[] = { (char *)path_if_there(incident, stream_name), NULL };
	CLEANUP(reader_free) struct reader in = reader_over(files);
	if (*files)
		reader_next(&in, batch);
}

static void write_trigger(struct writer *out, const struct alarm *alarm,
                          const struct record *verdict)
{
	out->by = tool_name;
	WRITE_TEXTS(out, RECORD_FINDING, NULL, "trigger", NULL, "trigger", "info", "proven",
	            alarm->summary);
	write_tag(out, "trigger", alarm->trigger);
	write_tag_time(out, "fired", alarm->time);
	write_end(out);
	EACH (text, alarm->evidence) {
		WRITE_TEXTS(out, RECORD_EVIDENCE, NULL, "trigger", *text);
		write_end(out);
	}
	if (alarm->is_after_the_fact && verdict && same(verdict->field[FINDING_SEVERITY], "info")) {
		WRITE_TEXTS(
			out, RECORD_ADVICE, NULL, "trigger",
			"A request is logged when it ends, so the stall may have been over before "
			"the capture. To catch it in the act, add --silence or --probe with a "
			"limit "
			"shorter than these requests.");
		write_end(out);
	}
}

// If there was no capture, the stream is the trigger's facts alone.
static bool add_trigger(struct incident *incident, struct why *why)
{
	CLEANUP(batch_free) struct batch batch = { 0 };
	CLEANUP(writer_free) struct writer out = { 0 };
	CLEANUP(outfile_close) struct outfile file = { 0 };
	read_stream(incident, &batch);
	for (const struct record *record = batch.first; record != batch.end; record = record->next)
		write_record(&out, record);
	write_trigger(&out, incident->alarm, verdict_in(&batch));
	if (batch.end)
		write_record(&out, batch.end);
	else
		WRITE_WARNING(&out, "missing", "process %d %s", incident->subject->pid,
		              subject_has_ended(incident->subject)
		                      ? "ended before it could be examined"
		                      : "could not be examined");
	if (!outfile_open(&file, stream_of(incident), 0600, true, why))
		return false;
	if (!write_all(file.fd, out.text.bytes, out.text.length))
		return fail(why, "cannot write %s: %s", file.path, strerror(errno));
	return outfile_commit(&file, why);
}

static int diagnose(struct incident *incident)
{
	const struct watch_options *given = incident->settings->given;
	const char *facts = path_if_there(incident, facts_name);
	if (!facts)
		return EXIT_TROUBLE;
	struct pipeline pipeline = { 0 };
	command *stage = add_stage(&pipeline, "ap-stacks");
	add_options(&pipeline, stage, "--debug-dir", given->debug_dirs);
	add_word(&pipeline, stage, facts);
	add_filters(&pipeline, given);
	int status = run_into(incident, &pipeline, stream_name);
	unlink(facts);
	return status;
}

static void render(struct incident *incident, const char *format, const char *name)
{
	struct pipeline pipeline = { 0 };
	command *stage = add_stage(&pipeline, "ap-render");
	add_option(&pipeline, stage, "-f", format);
	add_options(&pipeline, stage, "--rules", incident->settings->given->rules);
	add_word(&pipeline, stage, stream_of(incident));
	run_into(incident, &pipeline, name);
}

static void compare(struct incident *incident)
{
	struct pipeline pipeline = { 0 };
	command *stage = add_stage(&pipeline, "ap-diff");
	add_options(&pipeline, stage, "--rules", incident->settings->given->rules);
	add_word(&pipeline, stage, "--");
	add_word(&pipeline, stage, incident->baseline);
	add_word(&pipeline, stage, stream_of(incident));
	stage = add_stage(&pipeline, "ap-render");
	add_options(&pipeline, stage, "--rules", incident->settings->given->rules);
	run_into(incident, &pipeline, diff_name);
}

int write_reports(struct incident *incident)
{
	struct why why;
	int status = diagnose(incident);
	if (!incident->alarm)
		return status;
	if (!add_trigger(incident, &why))
		complain("%s", why.text);
	render(incident, "text", report_name);
	render(incident, "html", page_name);
	if (!status && incident->baseline)
		compare(incident);
	return status;
}

// What holds threads up at every try is how this program always looks.
static bool is_unwell(const struct incident *incident, const struct record *verdict)
{
	return same(verdict->field[FINDING_SEVERITY], "critical") ||
	       (record_tag(verdict, "held") && incident->number < MOST_BASELINE_TRIES);
}

int judge_baseline(struct incident *incident)
{
	CLEANUP(batch_free) struct batch batch = { 0 };
	read_stream(incident, &batch);
	const struct record *verdict = verdict_in(&batch);
	if (!verdict || is_unwell(incident, verdict)) {
		complain("no baseline%s: %s", incident->number < MOST_BASELINE_TRIES ? " yet" : "",
		         verdict ? verdict->field[FINDING_SUMMARY] : "the capture failed");
		return EXIT_UNWELL;
	}
	folder_remove_cores(&incident->folder);
	store_trim(incident->store, incident->settings->budget, &incident->folder);
	complain("the baseline is %s, with the verdict %s", stream_of(incident),
	         verdict->field[FINDING_RULE]);
	return 0;
}

// Names and messages come from the process, and a careless hook may print them.
static void export_fact(const char *name, const char *value)
{
	CLEANUP(text_free) struct text printable = { 0 };
	text_add_printable(&printable, or_else(value, ""));
	setenv(name, text_string(&printable), true);
}

static void export_facts(struct incident *incident, const struct record *verdict)
{
	char time[32];
	strftime(time, sizeof time, "%FT%TZ", gmtime(&incident->alarm->time.tv_sec));
	export_fact("AUTOPSY_PID", arena_format(&incident->arena, "%d", incident->subject->pid));
	export_fact("AUTOPSY_PROGRAM", incident->subject->program);
	export_fact("AUTOPSY_COUNT", arena_format(&incident->arena, "%" PRIu64, incident->number));
	export_fact("AUTOPSY_TIME", time);
	export_fact("AUTOPSY_TRIGGER", incident->alarm->trigger);
	export_fact("AUTOPSY_REASON", incident->alarm->summary);
	export_fact("AUTOPSY_RULE", verdict ? verdict->field[FINDING_RULE] : NULL);
	export_fact("AUTOPSY_SEVERITY", verdict ? verdict->field[FINDING_SEVERITY] : NULL);
	export_fact("AUTOPSY_VERDICT", verdict ? verdict->field[FINDING_SUMMARY] : NULL);
	setenv("AUTOPSY_DIR", or_else(incident->folder.path, ""), true);
	setenv("AUTOPSY_STREAM", or_else(path_if_there(incident, stream_name), ""), true);
	setenv("AUTOPSY_REPORT", or_else(path_if_there(incident, report_name), ""), true);
	setenv("AUTOPSY_DIFF", or_else(path_if_there(incident, diff_name), ""), true);
}

int send_alert(struct incident *incident)
{
	CLEANUP(batch_free) struct batch batch = { 0 };
	read_stream(incident, &batch);
	const struct record *verdict = verdict_in(&batch);
	if (verdict)
		complain("%s: %s", verdict->field[FINDING_RULE], verdict->field[FINDING_SUMMARY]);
	if (incident->folder.path) {
		store_trim(incident->store, incident->settings->budget, &incident->folder);
		void (*usual)(int) = signal(SIGPIPE, SIG_IGN); // a reader that left stops no alert
		dprintf(STDOUT_FILENO, "%s\n", incident->folder.path);
		signal(SIGPIPE, usual);
	}
	if (!incident->settings->given->exec)
		return 0;
	export_facts(incident, verdict);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	become_shell(incident->settings->given->exec);
}
