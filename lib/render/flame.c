#include "render/flame.h"

#include "render/assets.h"
#include "render/markup.h"
#include "render/output.h"

#include <math.h>

enum { WIDTH = 1200, ROW = 18, TITLE = 34, HEADER = 58, FOOTER = 26, LETTER = 7 };
enum { LONGEST_NAME = 1000 };

// A call takes the colour of a state that has this much of it.
static const double NEARLY_ALL = 0.9;

static const unsigned state_colours[] = {
	[SHARE_RUNNING] = 0x7ccf8e,  [SHARE_BLOCKED] = 0xf58a7a, [SHARE_IO] = 0x7db9f2,
	[SHARE_SLEEPING] = 0xf2cf66, [SHARE_IDLE] = 0xc3ccd6,    [SHARE_CRASHED] = 0xe08af0,
	[SHARE_UNKNOWN] = 0xd9b99b,
};
enum { MIXED = 0xe6e0d4, UNCHANGED = 0xdfe1e5, APPEARED = 0xf4705f, VANISHED = 0x5fa3f0 };

struct flame {
	struct tree *tree;
	struct text *svg;
	struct boxes boxes;
	double total;
	int top, height;
};

static unsigned blend(unsigned from, unsigned to, double part)
{
	unsigned colour = 0;
	for (int shift = 0; shift < 24; shift += 8) {
		double a = from >> shift & 0xff, b = to >> shift & 0xff;
		colour |= (unsigned)lround(a + (b - a) * part) << shift;
	}
	return colour;
}

static unsigned colour_of(const struct flame *flame, const struct box *box)
{
	const double *shares = box->call->all->shares;
	double change = shares[SHARE_AFTER] - shares[SHARE_BEFORE];
	if (flame->tree->diffs)
		return blend(UNCHANGED, change > 0 ? APPEARED : VANISHED,
		             fabs(change) / box->width);
	for (enum share share = 0; share <= SHARE_UNKNOWN; share++)
		if (shares[share] >= NEARLY_ALL * box->width)
			return state_colours[share];
	return MIXED;
}

static void describe_change(const struct flame *flame, const double *shares)
{
	const char *unit = flame->tree->is_in_percent ? "%" : "";
	add_amount(flame->svg, shares[SHARE_BEFORE]);
	text_format(flame->svg, "%s before, ", unit);
	add_amount(flame->svg, shares[SHARE_AFTER]);
	text_format(flame->svg, "%s after%s", unit,
	            shares[SHARE_BEFORE] == 0  ? ": appeared"
	            : shares[SHARE_AFTER] == 0 ? ": vanished"
	                                       : "");
}

static void describe_states(const struct flame *flame, const struct box *box)
{
	const double *shares = box->call->all->shares;
	bool is_sampled = flame->tree->snapshots > 1 || flame->tree->profiles;
	text_format(flame->svg, "%.0f %s%s, %.1f%%:", box->width, is_sampled ? "sample" : "thread",
	            box->width == 1 ? "" : "s", 100 * box->width / flame->total);
	const char *separator = " ";
	for (enum share share = 0; share <= SHARE_UNKNOWN; share++) {
		if (shares[share] == 0)
			continue;
		text_format(flame->svg, "%s%.0f %s", separator, shares[share], share_names[share]);
		separator = ", ";
	}
}

// The first line of the title is the name, which the script fits to the box again.
static void draw_box(const struct flame *flame, const struct box *box)
{
	struct text *svg = flame->svg;
	const char *name =
		box->skipped ? arena_format(flame->tree->arena, "[%zu more calls]", box->skipped)
			     : or_else(box->call->name, "all");
	double x = 100 * box->x / flame->total, width = 100 * box->width / flame->total;
	int y = flame->height - FOOTER - (int)(box->row + 1) * ROW;
	double room = (width * WIDTH / 100 - 6) / LETTER;
	text_add_string(svg, room > 0 ? "<g><title>" : "<g class=\"thin\"><title>");
	markup_add_cut(svg, name, LONGEST_NAME);
	text_add_char(svg, '\n');
	if (flame->tree->diffs)
		describe_change(flame, box->call->all->shares);
	else
		describe_states(flame, box);
	text_format(svg,
	            "</title><rect x=\"%.6f%%\" y=\"%d\" width=\"%.6f%%\" height=\"%d\" "
	            "fill=\"#%06x\"/>"
	            "<text x=\"%.2f%%\" y=\"%d\" dx=\"3\">",
	            x, y, width, ROW - 1, colour_of(flame, box), x, y + 13);
	if (room >= 3)
		markup_add_cut(svg, name, (size_t)room);
	text_add_string(svg, "</text></g>\n");
}

static int draw_swatch(const struct flame *flame, int x, unsigned colour, const char *label)
{
	text_format(flame->svg,
	            "<rect x=\"%d\" y=\"%d\" width=\"12\" height=\"12\" rx=\"2\" fill=\"#%06x\"/>"
	            "<text x=\"%d\" y=\"%d\">%s</text>\n",
	            x, flame->top + 8, colour, x + 17, flame->top + 18, label);
	return x + 30 + (int)strlen(label) * LETTER;
}

static void draw_legend(const struct flame *flame)
{
	int x = 4;
	if (flame->tree->diffs) {
		x = draw_swatch(flame, x, VANISHED, "vanished");
		x = draw_swatch(flame, x, blend(UNCHANGED, VANISHED, 0.5), "shrank");
		x = draw_swatch(flame, x, UNCHANGED, "same");
		x = draw_swatch(flame, x, blend(UNCHANGED, APPEARED, 0.5), "grew");
		draw_swatch(flame, x, APPEARED, "appeared");
		return;
	}
	const double *shares = flame->tree->root.all->shares;
	size_t states = 0;
	for (enum share share = 0; share <= SHARE_UNKNOWN; share++) {
		double percent = 100 * shares[share] / flame->total;
		if (shares[share] == 0)
			continue;
		states++;
		x = draw_swatch(flame, x, state_colours[share],
		                arena_format(flame->tree->arena, "%s %s%.0f%%", share_names[share],
		                             percent < 1 ? "&lt;" : "", MAX(percent, 1)));
	}
	if (states > 1)
		draw_swatch(flame, x, MIXED, "mixed");
}

static void draw_footer(const struct flame *flame)
{
	text_format(flame->svg, "<text class=\"note\" x=\"4\" y=\"%d\">%s", flame->height - 8,
	            flame->total == 0    ? "The stream has no threads."
	            : flame->tree->diffs ? "Width is the larger of before and after."
	                                 : "Callers are below their callees.");
	if (flame->boxes.left_out)
		text_format(flame->svg, " The %zu narrowest calls are left out; --all draws them.",
		            flame->boxes.left_out);
	text_add_string(flame->svg, "</text>\n");
}

static void draw_surroundings(struct text *svg, const char *title)
{
	markup_add_element(svg, "title", title);
	text_format(svg,
	            "\n<style>\n%s</style>\n<rect class=\"paper\" width=\"100%%\" height=\"100%%\" "
	            "fill=\"#fff\"/>\n"
	            "<text class=\"heading\" x=\"4\" y=\"24\">",
	            flame_css);
	markup_add_text(svg, title);
	text_add_string(svg, "</text>\n");
}

void draw_flame(struct tree *tree, const char *title, bool shows_all, struct text *svg)
{
	struct flame flame = { tree, svg, boxes_of(tree, shows_all), .top = title ? TITLE : 0 };
	flame.total = tally_threads(tree->root.all);
	flame.height = flame.top + HEADER + (int)flame.boxes.rows * ROW + FOOTER;
	text_format(svg,
	            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"flame\" width=\"%d\" "
	            "height=\"%d\" data-top=\"%d\">\n",
	            WIDTH, flame.height, flame.top);
	if (title)
		draw_surroundings(svg, title);
	draw_legend(&flame);
	draw_footer(&flame);
	text_add_string(svg, "<g class=\"calls\">\n");
	for (size_t i = 0; flame.total > 0 && i < flame.boxes.list.count; i++)
		draw_box(&flame, &flame.boxes.list.at[i]);
	text_add_string(svg, "</g>\n");
	if (title)
		text_format(svg, "<script><![CDATA[\n%s]]></script>\n", flame_js);
	text_add_string(svg, "</svg>\n");
}

void flame_finish(struct printer *printer)
{
	struct tree *tree = printer->state;
	const struct call *program = tree->root.first;
	const char *title = tree->diffs ? "Stacks, by change" : "Stacks, by thread state";
	if (tree->has_programs && !program->next)
		title = arena_format(tree->arena, "%s: %s", title, program->name);
	if (tree->snapshots > 1)
		title = arena_format(tree->arena, "%s, %zu snapshots", title, tree->snapshots);
	text_add_string(&printer->out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
	draw_flame(tree, title, printer->rendering->shows_all, &printer->out);
}
