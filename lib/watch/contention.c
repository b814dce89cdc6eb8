// --contention: a lock that has waiters at every look.
//
// /proc shows cheaply which word a thread waits on, but not whether that is a lock or an idle
// pool's condition variable. So a word that lasts is put to the filters, in a survey that stops
// no thread, and is then left alone for a while if they find nothing wrong with it.

#include "live/proc.h"
#include "record/reader.h"
#include "snapshot/futex.h"
#include "watch/child.h"
#include "watch/patrol.h"
#include "watch/tools.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SHORTEST_EXCUSE = 60 * SECOND, EXCUSE_PER_WORK = 1000, LONGEST_SURVEY = 60 * SECOND };

struct contention {
	struct patrol patrol;
	struct child survey;
	int stream; // the survey's output
	bool has_suspect;

	struct arena arena;
	struct map excused; // by process and word
	uint64_t excuses_end, next_survey;
};

// A futex's address or, for a file lock, a number that no address is; 0 for any other call.
static uint64_t awaited_by(const struct system_call *call)
{
	const char *name = syscall_name(arch_native(), call->number);
	uint64_t operation = call->argument[1];
	if (same(name, "flock") ||
	    (same(name, "fcntl") && (operation == F_SETLKW || operation == F_OFD_SETLKW)))
		return ~call->argument[0];
	return futex_use_of(arch_native(), call) == FUTEX_AS_LOCK ? call->argument[0] : 0;
}

static bool is_excused(const struct contention *contention, int pid, uint64_t word)
{
	uint64_t key[] = { (uint64_t)pid, word };
	return map_get(&contention->excused, key, sizeof key);
}

static void look_at_waits(struct patrol *patrol, struct lookout *lookout, int pid, int directory)
{
	struct contention *contention = (struct contention *)patrol;
	CLEANUP(close_fd) int tasks = openat(directory, "task", O_DIRECTORY | O_CLOEXEC);
	number_list tids = proc_numbers(&lookout->scratch, tasks, ".");
	EACH (tid, tids) {
		struct look look;
		look_at_call(tasks, *tid, &look);
		uint64_t word = awaited_by(&look.call);
		if (!word)
			continue;
		const struct streak *streak = streak_of(patrol, lookout->now, pid, word);
		contention->has_suspect |=
			lookout->now - streak->since >= lookout->settings->contention &&
			!is_excused(contention, pid, word);
	}
}

static void start_survey(struct contention *contention, struct lookout *lookout)
{
	contention->stream = memfd_create("survey", MFD_CLOEXEC);
	if (contention->stream < 0 || !child_begins(&contention->survey, contention->stream))
		return;
	dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO); // warnings about stacks
	struct pipeline pipeline = { 0 };
	command *source = add_source(&pipeline, "ap-stacks", &lookout->subject);
	add_word(&pipeline, source, "--no-stop");
	add_option(&pipeline, source, "--observe", "0");
	add_options(&pipeline, source, "--debug-dir", lookout->settings->given->debug_dirs);
	add_filters(&pipeline, lookout->settings->given);
	_exit(pipeline_run(&pipeline));
}

static uint64_t word_in(const struct record *call)
{
	uint64_t first = record_number(call, SYSCALL_ARG1);
	const char *name = call->field[SYSCALL_NAME];
	return same(name, "flock") || same(name, "fcntl") ? ~first : first;
}

static void judge_wait(struct contention *contention, struct lookout *lookout,
                       const struct record *thread, uint64_t word, bool is_healthy)
{
	int pid = (int)record_number(thread, THREAD_PID);
	const struct streak *streak = streak_if_any(&contention->patrol, pid, word);
	if (!streak)
		return;
	if (!same(thread->field[THREAD_STATE], "blocked") || is_healthy) {
		uint64_t key[] = { (uint64_t)pid, word };
		*map_slot(&contention->arena, &contention->excused, key, sizeof key) = contention;
	} else if (lookout->now - streak->since >= lookout->settings->contention) {
		raise_alarm(lookout, "contention",
		            "Threads of process %d waited for one lock for %s.", pid,
		            lasting_words(lookout, lookout->now - streak->since));
	}
}

// Workers that take turns to wait for work, under a mutex, are blocked and yet healthy.
static void read_survey(struct contention *contention, struct lookout *lookout)
{
	struct lines lines;
	lseek(contention->stream, 0, SEEK_SET);
	lines_over(&lines, "the survey", NULL, 0, contention->stream);
	CLEANUP(reader_free) struct reader in = reader_over_lines(&lines);
	CLEANUP(batch_free) struct batch batch = { 0 };
	if (!reader_next(&in, &batch))
		return;
	const struct record *verdict = verdict_in(&batch);
	bool is_healthy = verdict && same(verdict->field[FINDING_RULE], "healthy");
	struct map threads = { 0 };
	for (struct record *record = batch.first; record; record = record->next) {
		const struct record *thread;
		if (record->type == RECORD_THREAD)
			*map_slot_string(&batch.arena, &threads, record->field[THREAD_TID]) =
				record;
		else if (record->type == RECORD_SYSCALL &&
		         (thread = map_get_string(&threads, record->field[SYSCALL_TID])))
			judge_wait(contention, lookout, thread, word_in(record), is_healthy);
	}
}

static void finish_survey(struct contention *contention, struct lookout *lookout, int status)
{
	uint64_t took = lookout->now - contention->survey.started;
	if (status && !subject_has_ended(&lookout->subject))
		complain("the survey for --contention failed; run autopsy --no-stop %d to see why",
		         lookout->subject.pid);
	read_survey(contention, lookout);
	contention->next_survey = lookout->now + (status ? SHORTEST_EXCUSE : 0);
	contention->excuses_end = MIN(contention->excuses_end,
	                              lookout->now + MAX(SHORTEST_EXCUSE, took * EXCUSE_PER_WORK));
}

static void forget_excuses(struct contention *contention)
{
	arena_free(&contention->arena);
	contention->excused = (struct map){ 0 };
	contention->excuses_end = NEVER;
}

static void check_contention(struct sensor *sensor, struct lookout *lookout)
{
	struct contention *contention = (struct contention *)sensor;
	int status;
	if (contention->survey.pid && child_has_ended(&contention->survey, &status))
		finish_survey(contention, lookout, status);
	if (lookout->now - contention->survey.started > LONGEST_SURVEY)
		child_kill(&contention->survey);
	if (lookout->now >= contention->excuses_end)
		forget_excuses(contention);
	contention->has_suspect = false;
	patrol_check(sensor, lookout);
	if (contention->has_suspect && lookout->is_armed && !contention->survey.pid &&
	    lookout->now >= contention->next_survey)
		start_survey(contention, lookout);
}

static void stop_contention(struct sensor *sensor)
{
	struct contention *contention = (struct contention *)sensor;
	child_kill(&contention->survey);
	forget_excuses(contention);
	patrol_stop(sensor);
}

struct sensor *contention_sensor(struct arena *arena, struct lookout *lookout)
{
	const struct settings *settings = lookout->settings;
	if (!settings->contention)
		return NULL;
	struct contention *contention = NEW(arena, struct contention);
	contention->patrol = (struct patrol){ { check_contention, stop_contention, .fd = -1 },
		                              "--contention",
		                              period_for(settings, settings->contention),
		                              look_at_waits };
	contention->excuses_end = NEVER;
	return &contention->patrol.sensor;
}
