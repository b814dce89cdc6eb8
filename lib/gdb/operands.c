#include "gdb/operands.h"

#include "core/input.h"
#include "facts/resolve.h"
#include "gdb/stacks.h"
#include "record/reader.h"

struct capture_group {
	const char *id;
	LIST(struct snapshot *) snapshots;
};

struct operands {
	struct gdb *gdb;
	struct search *search;
	struct writer *out;
	bool failed;

	struct arena arena;
	LIST(struct capture_group) waiting; // for the other cores of their capture
};

static void report(struct operands *operands, const struct why *why)
{
	complain("%s", why->text);
	operands->failed = true;
}

static void describe_group(struct operands *operands, struct capture_group *group)
{
	if (group->snapshots.count)
		stacks_describe(operands->gdb, operands->out, operands->search, group->snapshots.at,
		                group->snapshots.count);
	EACH (snapshot, group->snapshots)
		snapshot_free(*snapshot);
	*group = (struct capture_group){ 0 };
}

// The same core given twice is a second snapshot, not a second process.
static struct capture_group *group_for(struct operands *operands, const char *id, int32_t pid)
{
	EACH (group, operands->waiting) {
		bool has_process = false;
		EACH (member, group->snapshots)
			has_process |= (*member)->pid == pid;
		if (same(group->id, id) && !has_process)
			return group;
	}
	return PUSH(&operands->arena, operands->waiting);
}

static void expand_core(struct operands *operands, struct input *input)
{
	struct why why;
	struct snapshot *snapshot = NEW(&operands->arena, struct snapshot);
	snapshot_init(snapshot);
	if (!input_read_core(input, snapshot, &why)) {
		report(operands, &why);
		snapshot_free(snapshot);
		return;
	}
	const struct record *header = snapshot_fact(snapshot, RECORD_SNAPSHOT);
	struct capture_group alone = { 0 }, *group = &alone;
	uint64_t cores = record_tag_number(header, "cores", 1);
	if (cores > 1)
		group = group_for(operands, record_tag(header, "capture"), snapshot->pid);
	group->id = record_tag(header, "capture");
	*PUSH(&operands->arena, group->snapshots) = snapshot;
	if (group->snapshots.count >= cores)
		describe_group(operands, group);
}

static void expand_core_record(struct operands *operands, const struct record *record)
{
	struct why why;
	CLEANUP(input_close) struct input input;
	const char *path = record->field[CORE_PATH];
	if (input_open(&input, same(path, "-") ? "./-" : path, &why))
		expand_core(operands, &input);
	else
		report(operands, &why);
}

static void expand_batch(struct operands *operands, struct batch *batch)
{
	struct resolver resolver = { operands->search, &batch->arena };
	for (const struct record *record = batch->first; record; record = record->next) {
		if (record->type == RECORD_CORE && !batch->snapshot)
			expand_core_record(operands, record);
		else
			resolve_record(&resolver, operands->out, record);
	}
	batch_warn_if_cut(batch, operands->out);
	writer_flush(operands->out);
}

// Unknown types pass through a stream, but any one-word line of text would pass for one.
static bool has_known_record(const struct batch *batch)
{
	for (const struct record *record = batch->first; record; record = record->next)
		if (record->type != RECORD_UNKNOWN || starts_with(record->line, "x-"))
			return true;
	return false;
}

static void expand_stream(struct operands *operands, struct input *input)
{
	struct lines lines;
	input_read_lines(input, &lines);
	CLEANUP(reader_free) struct reader in = reader_over_lines(&lines);
	CLEANUP(batch_free) struct batch batch = { 0 };
	bool is_stream = false;
	while (reader_next(&in, &batch) && (is_stream |= has_known_record(&batch)))
		expand_batch(operands, &batch);
	if (!is_stream)
		complain("%s: not a core dump, and not a stream of records; for a backtrace in "
		         "text, use ap-import",
		         operand_name(input->path));
	operands->failed |= in.failed || in.was_cut || !is_stream;
}

static void expand_operand(struct operands *operands, const char *path)
{
	struct why why;
	CLEANUP(input_close) struct input input;
	if (!input_open(&input, path, &why))
		report(operands, &why);
	else if (input_is_core(&input))
		expand_core(operands, &input);
	else
		expand_stream(operands, &input);
}

bool operands_expand(struct gdb *gdb, struct search *search, char *const *files)
{
	CLEANUP(writer_free) struct writer out = { stdout };
	struct operands operands = { gdb, search, &out };
	if (!*files)
		expand_operand(&operands, "-");
	for (; *files && !ferror(stdout); files++)
		expand_operand(&operands, *files);
	EACH (group, operands.waiting)
		describe_group(&operands, group);
	arena_free(&operands.arena);
	return !operands.failed;
}
