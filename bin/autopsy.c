// The front end, which only composes the other tools.

#include "front/compose.h"

static struct request request;
static bool only_explains;

static const struct cli cli = {
	"autopsy",
	"[VERB] [OPTION]... PID | CORE | BACKTRACE",
	"Say why a process is stuck, slow or dead. The verbs are analyze (the default), report\n"
	"(as Markdown), threads, locks and capture.",
	(const struct cli_option[]){
		{ "core", 'c', "FILE", "a core, a saved stream or a backtrace in text",
	          .words = &request.files },
		{ "pid", 'p', "PID", "a live process; may be repeated", .words = &request.pids },
		{ "exe", 'e', "FILE", "the program, if it has moved", .text = &request.executable },
		{ "output", 'o', "FILE", "write the report, or the core, here",
	          .text = &request.output },
		{ "format", 'f', "FORMAT", "text or markdown", .text = &request.format },
		{ "all", 'a', NULL, "leave out no stack, frame or finding",
	          .flag = &request.shows_all },
		{ "summary", 0, NULL, "with threads: one line for each place",
	          .flag = &request.wants_summary },
		{ "contention", 0, NULL, "with locks: rank them by their waiters",
	          .flag = &request.wants_contention },
		{ "values", 0, NULL, "add arguments and locals, through gdb",
	          .flag = &request.wants_values },
		{ "fail-on", 0, "SEVERITY", "exit with 1 on a finding this bad",
	          .text = &request.fail_on },
		{ "explain", 0, NULL, "print the pipeline instead of running it",
	          .flag = &only_explains },
		{ "rules", 0, "FILE", "as in ap-classify", .words = &request.rules },
		{ "color", 0, "WHEN", "as in ap-render", .text = &request.colour },
		{ "sysroot", 0, "DIR", "as in ap-stacks", .text = &request.sysroot },
		{ "debug-dir", 0, "DIR", "as in ap-stacks", .words = &request.debug_dirs },
		{ "debuginfod", 0, NULL, "as in ap-stacks", .flag = &request.use_debuginfod },
		{ "perf-map", 0, "FILE", "as in ap-stacks", .text = &request.perf_map },
		{ "children", 0, NULL, "as in ap-capture", .flag = &request.with_children },
		{ "observe", 0, "MS", "as in ap-capture", .text = &request.observe },
		{ "no-stop", 0, NULL, "as in ap-capture", .flag = &request.never_stops },
		{ "full", 0, NULL, "as in ap-capture", .flag = &request.is_full },
		{ "gcore", 0, NULL, "as in ap-capture", .flag = &request.uses_gcore },
		{ "force", 0, NULL, "as in ap-capture", .flag = &request.replaces },
		{ 0 } },
};

int main(int argc, char **argv)
{
	char **operands = cli_start(&cli, argc, argv);
	if (is_verb(*operands))
		request.verb = *operands++;
	for (; *operands; operands++)
		add_operand(&request, *operands);

	static struct pipeline pipeline;
	compose(&request, &pipeline);
	if (!only_explains)
		return pipeline_run(&pipeline);
	pipeline_explain(&pipeline);
	return cli_finish(0);
}
