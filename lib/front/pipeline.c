#include "front/pipeline.h"

#include "base/outfile.h"
#include "base/spawn.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

command *add_stage(struct pipeline *pipeline, const char *tool)
{
	command *stage = *PUSH(&pipeline->arena, pipeline->stages) = NEW(&pipeline->arena, command);
	add_word(pipeline, stage, tool);
	return stage;
}

void add_word(struct pipeline *pipeline, command *stage, const char *word)
{
	*PUSH(&pipeline->arena, *stage) = word;
}

void add_flag(struct pipeline *pipeline, command *stage, const char *option, bool is_set)
{
	if (is_set)
		add_word(pipeline, stage, option);
}

void add_option(struct pipeline *pipeline, command *stage, const char *option, const char *value)
{
	add_flag(pipeline, stage, option, value);
	add_flag(pipeline, stage, value, value);
}

void add_options(struct pipeline *pipeline, command *stage, const char *option,
                 struct cli_words values)
{
	for (size_t i = 0; i < values.count; i++)
		add_option(pipeline, stage, option, values.at[i]);
}

static void print_quoted(const char *word)
{
	CLEANUP(text_free) struct text quoted = { 0 };
	text_add_quoted(&quoted, word);
	fputs(quoted.bytes, stdout);
}

void pipeline_explain(const struct pipeline *pipeline)
{
	EACH (stage, pipeline->stages) {
		EACH (word, **stage) {
			fputs(word != (*stage)->at           ? " "
			      : stage != pipeline->stages.at ? " | "
			                                     : "",
			      stdout);
			print_quoted(*word);
		}
	}
	if (pipeline->output) {
		fputs(" > ", stdout);
		print_quoted(pipeline->output);
	}
	putchar('\n');
}

// A device or a FIFO, such as /dev/stdout, is written as it is.
static int open_output(const char *path, struct outfile *file)
{
	struct why why;
	struct stat status;
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
		int fd = open(path, O_WRONLY | O_CLOEXEC);
		if (fd < 0)
			cli_die("%s: %s", path, strerror(errno));
		return fd;
	}
	if (!outfile_open(file, path, 0666, true, &why))
		cli_die("%s", why.text);
	return file->fd;
}

// A source that fails has said why. The later stages would only add that they got nothing.
static bool ends_empty(int input)
{
	struct pollfd pipe_end = { input, POLLIN };
	return TEMP_FAILURE_RETRY(poll(&pipe_end, 1, -1)) == 1 && !(pipe_end.revents & POLLIN);
}

static int worst_of(int worst, int status, const char *tool)
{
	if (status > 128 && status != 128 + SIGPIPE)
		complain("%s was killed by signal %d", tool, status - 128);
	return MAX(worst, MIN(status, EXIT_TROUBLE));
}

int pipeline_run(struct pipeline *pipeline)
{
	struct why why;
	CLEANUP(outfile_close) struct outfile file = { 0 };
	int output = pipeline->output ? open_output(pipeline->output, &file) : -1, input = -1,
	    worst = 0;
	size_t count = pipeline->stages.count, started = 0;
	pid_t *children = NEW_ARRAY(&pipeline->arena, pid_t, count);
	for (; started < count; started++) {
		command *stage = pipeline->stages.at[started];
		int ends[2] = { -1, output };
		bool is_last = started + 1 == count;
		if (!is_last && pipe2(ends, O_CLOEXEC) < 0)
			cli_die("cannot make a pipe: %s", strerror(errno));
		if ((is_last || started == 1) && input >= 0 && ends_empty(input))
			break;
		stage->at[0] = tool_path(&pipeline->arena, stage->at[0]);
		add_word(pipeline, stage, NULL);
		children[started] = spawn(stage->at, input, ends[1], &why);
		close_fd(&input);
		if (!is_last)
			close(ends[1]);
		input = ends[0];
		if (children[started] < 0) {
			complain("%s", why.text);
			break;
		}
	}
	close_fd(&input);
	for (size_t i = 0; i < started; i++)
		worst = worst_of(worst, await_exit(children[i]),
		                 base_name(pipeline->stages.at[i]->at[0]));
	if (started < count)
		return EXIT_TROUBLE;
	if (worst < EXIT_TROUBLE && file.path && !outfile_commit(&file, &why))
		cli_die("%s", why.text);
	return worst;
}
