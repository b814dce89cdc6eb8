// Cores to facts: threads, frames, system calls and the memory around lock words.

#include "facts/expand.h"

#include <unistd.h>

static struct search search;

static const struct cli cli = {
	"ap-stacks",
	"[OPTION]... [CORE]...",
	"Print the facts in core dumps as a stream of records. With no CORE, read standard input.",
	(const struct cli_option[]){ SEARCH_OPTIONS(search), { 0 } },
};

int main(int argc, char **argv)
{
	char **files = cli_start(&cli, argc, argv);
	struct why why;
	if (!search_start(&search, &why))
		cli_die("%s", why.text);
	if (!*files && isatty(STDIN_FILENO))
		cli_misuse("name a core file");

	CLEANUP(writer_free) struct writer out = { stdout };
	struct expander expander = { &out, &search };
	if (!*files)
		expand_operand(&expander, "-");
	for (; *files && !ferror(stdout); files++)
		expand_operand(&expander, *files);
	expander_finish(&expander);
	return cli_finish(expander.failed ? EXIT_TROUBLE : 0);
}
