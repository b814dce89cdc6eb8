#include "render/render.h"

#include "series/series.h"

struct printer {
	struct arena arena;
	struct map by_series;
	LIST(struct text *) held; // the latest report of each series
	size_t printed;
};

static void print_report(struct printer *printer, struct text *text)
{
	if (printer->printed++)
		fputs("\n----------\n\n", stdout);
	fputs(text_string(text), stdout);
	fflush(stdout);
	text_free(text);
}

static void hold_report(struct printer *printer, const char *series, struct text text)
{
	void **slot = map_slot_string(&printer->arena, &printer->by_series, series);
	if (!*slot)
		*slot = *PUSH(&printer->arena, printer->held) = NEW(&printer->arena, struct text);
	text_free(*slot);
	*(struct text *)*slot = text;
}

// If we are the first to notice that the stream is cut, the report must still say so.
static void add_own_warning(struct batch *batch)
{
	CLEANUP(writer_free) struct writer out = { 0 };
	batch_warn_if_cut(batch, &out);
	if (!out.text.length)
		return;
	struct why why;
	out.text.bytes[--out.text.length] = '\0';
	struct record *warning = record_parse(&batch->arena, out.text.bytes, out.text.length, &why);
	warning->next = batch->snapshot->next;
	batch->snapshot->next = warning;
}

bool render_files(const struct rendering *rendering, const struct rules *rules, char *const *files)
{
	CLEANUP(reader_free) struct reader in = reader_over(files);
	CLEANUP(batch_free) struct batch batch = { 0 };
	CLEANUP(history_free) struct history history = { 0 };
	struct printer printer = { 0 };
	while (!ferror(stdout) && reader_next(&in, &batch)) {
		add_own_warning(&batch);
		struct moment *moment = moment_build(&batch, rules);
		if (!batch.snapshot && !moment->threads.count && !moment->findings.count &&
		    !moment->processes.count && !moment->warnings.count)
			continue;
		history_add(&history, moment);
		struct page page = { rendering->format, .has_colour = rendering->has_colour };
		report_write(&page, moment, rendering->view, rendering->shows_all);
		const char *series = record_tag(batch.snapshot, "series");
		if (series)
			hold_report(&printer, series, page.text);
		else
			print_report(&printer, &page.text);
	}
	EACH (text, printer.held)
		print_report(&printer, *text);
	arena_free(&printer.arena);
	if (!printer.printed && !in.failed)
		complain("nothing to report: the input has no snapshot, threads or findings");
	return printer.printed && !in.failed && !in.was_cut;
}
