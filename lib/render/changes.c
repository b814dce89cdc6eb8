// The report on a diff: the good side and the bad one, side by side.

#include "render/report.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_ROWS = 10, MOST_STACKS = 5, MOST_UNMOVED = 8, BUILD_ID_DIGITS = 12 };

struct kind {
	const char *name;
	record_list changes;
};
typedef LIST(struct kind *) kind_list;

static double amount(const char *text)
{
	double value = text ? strtod(text, NULL) : 0;
	return isfinite(value) ? value : 0;
}

static const char *amount_words(struct moment *moment, double value, const char *unit)
{
	if (same(unit, "bytes") && value >= 1024) {
		int power = (int)fmin(log2(value) / 10, 4);
		return say(moment, "%.1f %ciB", ldexp(value, -10 * power), " KMGT"[power]);
	}
	const char *suffix = same(unit, "percent") ? "%" : same(unit, "bytes") ? " B" : "";
	return say(moment, value < 100 ? "%.3g%s" : "%.0f%s",
	           value < 0.001 && value > 0 ? 0.001 : round(value * 1000) / 1000, suffix);
}

// A user's change may have no unit.
static bool is_text(const struct record *change)
{
	bool is = same(record_tag(change, "unit"), "text");
	for (size_t column = CHANGE_BEFORE; column <= CHANGE_AFTER; column++) {
		const char *value = or_else(change->field[column], "");
		is |= value[strspn(value, "0123456789.")] != '\0';
	}
	return is;
}

static const char *side_words(struct moment *moment, const struct record *change, size_t column)
{
	const char *value = change->field[column], *unit = record_tag(change, "unit");
	if (!value || is_text(change))
		return say(moment, "%.*s", BUILD_ID_DIGITS, or_else(value, "-"));
	return amount_words(moment, amount(value), unit);
}

static const char *difference_words(struct moment *moment, const struct record *change)
{
	const char *unit = record_tag(change, "unit");
	double by = amount(change->field[CHANGE_AFTER]) - amount(change->field[CHANGE_BEFORE]);
	if (is_text(change))
		return or_else(record_tag(change, "how"), "changed");
	return say(moment, "%c%s", by < 0 ? '-' : '+', amount_words(moment, fabs(by), unit));
}

static struct thread *stack_of(struct moment *moment, const struct record *change)
{
	return moment_thread(moment, record_tag(change, "stack"));
}

static const char *subject_words(struct moment *moment, const struct record *change)
{
	const struct thread *stack = stack_of(moment, change);
	if (stack)
		return say(moment, "%s%s", state_words(moment, stack), site_words(moment, stack));
	return or_else(change->field[CHANGE_SUBJECT], "-");
}

static void show_rest(struct report *report, size_t shown, size_t count)
{
	if (shown < count)
		show_line(report, TONE_QUIET, "%zu more; --all shows them.", count - shown);
}

static void show_table(struct report *report, const record_list *changes, const char *column)
{
	struct moment *moment = report->moment;
	struct table table = { .numeric = 7 };
	ADD_ROW(report, &table, "Good", "Bad", "Change", column);
	size_t shown = shown_of(report, changes->count, MOST_ROWS);
	for (size_t i = 0; i < shown; i++) {
		const struct record *change = changes->at[i];
		ADD_ROW(report, &table, side_words(moment, change, CHANGE_BEFORE),
		        side_words(moment, change, CHANGE_AFTER), difference_words(moment, change),
		        subject_words(moment, change));
	}
	report->page->format->table(report->page, &table);
	show_rest(report, shown, changes->count);
}

// The program's own frames from the thread's entry inward, or all if it has none.
typedef LIST(struct frame *) frame_list;
static frame_list calls_of(struct moment *moment, const struct thread *stack)
{
	frame_list calls = { 0 };
	for (size_t i = 0; stack && i < stack->frames.count; i++) {
		struct frame *own = own_frame_from(moment, stack, i);
		if (!own)
			break;
		*PUSH(moment->arena, calls) = own;
		i = (size_t)(own - stack->frames.at);
	}
	return calls;
}

static size_t count_shared(const frame_list *a, const frame_list *b)
{
	size_t shared = 0;
	while (shared < MIN(a->count, b->count) &&
	       frames_in_same_function(a->at[a->count - 1 - shared], b->at[b->count - 1 - shared]))
		shared++;
	return shared;
}

static bool has_grown(const struct record *change)
{
	return amount(change->field[CHANGE_AFTER]) > amount(change->field[CHANGE_BEFORE]);
}

// The stack that lost threads and starts most like this one; NULL if none starts like it.
static const struct record *find_counterpart(struct moment *moment, const record_list *changes,
                                             const frame_list *calls)
{
	enum { MOST_CANDIDATES = 64 };
	const struct record *best = NULL;
	size_t most = 0;
	for (size_t i = 0; i < MIN(changes->count, MOST_CANDIDATES); i++) {
		if (has_grown(changes->at[i]))
			continue;
		frame_list others = calls_of(moment, stack_of(moment, changes->at[i]));
		size_t shared = count_shared(calls, &others);
		if (shared > most)
			best = changes->at[i], most = shared;
	}
	return best;
}

static const char *column_title(struct moment *moment, const char *side,
                                const struct record *change)
{
	return say(moment, "%s: %s, %s", side, difference_words(moment, change),
	           state_words(moment, stack_of(moment, change)));
}

// The two stacks stand on their outermost frames, so that what they share is level.
static void show_pair(struct report *report, const struct record *lost, const struct record *gained)
{
	enum { MOST_OWN = 12, MOST_SHARED = 4 };
	struct moment *moment = report->moment;
	frame_list left = calls_of(moment, stack_of(moment, lost)),
		   right = calls_of(moment, stack_of(moment, gained));
	size_t shared = count_shared(&left, &right), height = MAX(left.count, right.count);
	size_t outermost = shared - shown_of(report, shared, MOST_SHARED);
	size_t hidden = height - shared - shown_of(report, height - shared, MOST_OWN);
	struct table table = { 0 };
	ADD_ROW(report, &table, column_title(moment, "Good", lost), "",
	        column_title(moment, "Bad", gained));
	for (size_t level = height; level > outermost; level--) {
		if (hidden && level == height - MOST_OWN / 2) {
			ADD_ROW(report, &table, "", "...", say(moment, "%zu more", hidden));
			level -= hidden;
		}
		ADD_ROW(report, &table,
		        level > left.count ? "" : frame_place(moment, left.at[left.count - level]),
		        level > shared ? "" : "=",
		        level > right.count ? ""
		                            : frame_place(moment, right.at[right.count - level]));
	}
	if (outermost)
		ADD_ROW(report, &table, "", "=", say(moment, "and %zu more", outermost));
	report->page->format->table(report->page, &table);
}

static void show_grown_stacks(struct report *report, const record_list *changes)
{
	struct moment *moment = report->moment;
	size_t shown = 0;
	EACH (change, *changes) {
		const struct thread *stack = stack_of(moment, *change);
		if (!stack || !has_grown(*change) || (shown++ >= MOST_STACKS && !report->shows_all))
			continue;
		page_close(report->page);
		show_line(report, TONE_PLAIN,
		          "From %s to %s, %s:", side_words(moment, *change, CHANGE_BEFORE),
		          side_words(moment, *change, CHANGE_AFTER), state_words(moment, stack));
		frame_list calls = calls_of(moment, stack);
		const struct record *lost = find_counterpart(moment, changes, &calls);
		if (lost)
			show_pair(report, lost, *change);
		else
			show_stack(report, stack);
	}
}

static void show_unmoved(struct report *report, const record_list *changes)
{
	struct moment *moment = report->moment;
	thread_list stacks = { 0 };
	thread_list *members = NEW_ARRAY(moment->arena, thread_list, moment->threads.count);
	EACH (change, *changes) {
		struct thread *stack = stack_of(moment, *change);
		if (!stack)
			continue;
		if (!members[stack->index].count)
			*PUSH(moment->arena, stacks) = stack;
		struct thread *member = NEW(moment->arena, struct thread);
		member->tid = or_else((*change)->field[CHANGE_SUBJECT], "-");
		*PUSH(moment->arena, members[stack->index]) = member;
	}
	struct table table = { .numeric = 1 };
	ADD_ROW(report, &table, "Threads", "TIDs", "Where");
	size_t room = shown_of(report, stacks.count, MOST_UNMOVED), shown = 0;
	for (int wants_idle = 0; wants_idle <= 1; wants_idle++)
		EACH (stack, stacks)
			if ((*stack)->is_idle == wants_idle && shown++ < room)
				ADD_ROW(report, &table,
				        count_cell(report, members[(*stack)->index].count),
				        list_tids(moment, &members[(*stack)->index],
				                  report->shows_all ? SIZE_MAX - 1 : 2),
				        say(moment, "%s%s%s", wants_idle ? "idle, " : "",
				            state_words(moment, *stack),
				            site_words(moment, *stack)));
	report->page->format->table(report->page, &table);
	show_rest(report, room, stacks.count);
}

// In the order of the report. Other kinds follow, under their own names.
static const struct part {
	const char *kind, *heading, *column;
	void (*show)(struct report *report, const record_list *changes); // after any table
} parts[] = {
	{ "finding", "Findings", "Finding" },
	{ "state", "Threads by state", "State" },
	{ "waiters", "Waiters", "Lock" },
	{ "holder", "Holders", "Lock" },
	{ "stack", "Stacks", "Where", show_grown_stacks },
	{ "function", "Functions only in the bad one", "Function" },
	{ "descriptors", "Descriptors", "Kind" },
	{ "module", "Modules, by build ID", "Module" },
	{ "unmoved", "Threads that have not moved", NULL, show_unmoved },
};

static void show_part(struct report *report, const struct part *part, struct kind *kind)
{
	if (!kind || !kind->changes.count)
		return;
	show_heading(report, part->heading);
	if (part->column)
		show_table(report, &kind->changes, part->column);
	if (part->show)
		part->show(report, &kind->changes);
	kind->changes.count = 0;
}

// The worst of the findings that are new, or NULL.
static const struct record *new_finding(const record_list *changes)
{
	const struct record *worst = NULL;
	EACH (change, *changes) {
		const char *severity = record_tag(*change, "severity");
		if (!record_tag(*change, "note") || !has_grown(*change))
			continue;
		if (same(severity, "critical"))
			return *change;
		if (!worst && same(severity, "warning"))
			worst = *change;
	}
	return worst;
}

static void show_gist(struct report *report, const record_list *changes)
{
	struct moment *moment = report->moment;
	const struct record *finding = new_finding(changes), *largest = NULL;
	EACH (change, *changes) {
		const char *kind = (*change)->field[CHANGE_KIND];
		bool is_grown_stack = same(kind, "stack") && has_grown(*change);
		if (is_grown_stack || (!largest && !same(kind, "unmoved")))
			largest = *change;
		if (is_grown_stack || same(record_tag(*change, "unit"), "bytes"))
			break;
	}
	if (finding)
		show_line(report,
		          same(record_tag(finding, "severity"), "critical") ? TONE_CRITICAL
		                                                            : TONE_WARNING,
		          "New in the bad one: %s", record_tag(finding, "note"));
	if (!largest)
		show_line(report, TONE_GOOD, "Nothing has changed.");
	else
		show_line(report, finding ? TONE_PLAIN : TONE_STRONG,
		          "Largest change: %s %s, from %s to %s.", largest->field[CHANGE_KIND],
		          subject_words(moment, largest),
		          side_words(moment, largest, CHANGE_BEFORE),
		          side_words(moment, largest, CHANGE_AFTER));
}

static void show_sides(struct report *report)
{
	struct moment *moment = report->moment;
	const struct record *snapshot = moment->batch->snapshot;
	struct table table = { 0 };
	ADD_ROW(report, &table, "", "Good", "Bad");
	ADD_ROW(report, &table, "Source", record_tag(snapshot, "before_source"),
	        snapshot->field[SNAPSHOT_SOURCE]);
	if (record_tag(snapshot, "before_time") || snapshot->field[SNAPSHOT_TIME])
		ADD_ROW(report, &table, "Time", record_tag(snapshot, "before_time"),
		        snapshot->field[SNAPSHOT_TIME]);
	ADD_ROW(report, &table, "Samples", record_tag(snapshot, "before_samples"),
	        record_tag(snapshot, "after_samples"));
	if (!same(record_tag(snapshot, "unit"), "percent"))
		ADD_ROW(report, &table, "Threads",
		        amount_words(moment, amount(record_tag(snapshot, "before")), NULL),
		        amount_words(moment, amount(record_tag(snapshot, "after")), NULL));
	report->page->format->table(report->page, &table);
}

void show_changes(struct report *report)
{
	struct moment *moment = report->moment;
	record_list changes = { 0 };
	kind_list kinds = { 0 };
	struct map by_name = { 0 };
	for (const struct record *record = moment->batch->first; record; record = record->next) {
		if (record->type != RECORD_CHANGE)
			continue;
		void **slot = map_slot_string(moment->arena, &by_name, record->field[CHANGE_KIND]);
		if (!*slot)
			*slot = *PUSH(moment->arena, kinds) = NEW(moment->arena, struct kind);
		struct kind *kind = *slot;
		kind->name = record->field[CHANGE_KIND];
		*PUSH(moment->arena, kind->changes) = *PUSH(moment->arena, changes) = record;
	}
	show_gist(report, &changes);
	show_sides(report);
	for (size_t i = 0; i < COUNT(parts); i++)
		show_part(report, &parts[i], map_get_string(&by_name, parts[i].kind));
	EACH (kind, kinds)
		show_part(report,
		          &(struct part){ .heading = capitalized(moment, (*kind)->name), "What" },
		          *kind);
}
