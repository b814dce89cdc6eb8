// Cores to facts: threads, frames, system calls and the memory around lock words.

#include "facts/expand.h"
#include "live/capture.h"

#include <unistd.h>

static struct search search;
static struct capture_options live = { .observe_ms = UINT64_MAX };

static const struct cli cli = {
	"ap-stacks",
	"[OPTION]... [CORE]...\n       ap-stacks [OPTION]... -p PID",
	"Print the facts in core dumps, or in a live process, as a stream of records.\n"
	"With no CORE, read a core or a stream from standard input.",
	(const struct cli_option[]){ SEARCH_OPTIONS(search), CAPTURE_OPTIONS(live), { 0 } },
};

static bool describe_live(struct writer *out)
{
	struct why why;
	CLEANUP(capture_free) struct capture capture = { .options = &live };
	if (!capture_take(&capture, &why))
		cli_die("%s", why.text);
	describe_snapshots(out, &search, capture.snapshots.at, capture.snapshots.count);
	return true;
}

int main(int argc, char **argv)
{
	char **files = cli_start(&cli, argc, argv);
	struct why why;
	if (live.pids.count && *files)
		cli_misuse("give either cores or -p, not both");
	if (!live.pids.count &&
	    (live.with_children || live.never_stops || live.observe_ms != UINT64_MAX))
		cli_misuse("--children, --observe and --no-stop go with -p");
	if (!live.pids.count && !*files && isatty(STDIN_FILENO))
		cli_misuse("name a core file, or a process with -p");
	if (!search_start(&search, &why))
		cli_die("%s", why.text);

	CLEANUP(writer_free) struct writer out = { stdout };
	bool succeeded = live.pids.count ? describe_live(&out)
	                                 : expand_files(&(struct expander){ &out, &search }, files);
	return cli_finish(succeeded ? 0 : EXIT_TROUBLE);
}
