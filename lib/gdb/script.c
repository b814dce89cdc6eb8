#include "gdb/script.h"

#include "base/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

// An older gdb may refuse some of these, and then lacks the feature as well.
static const char *const settings[] = {
	"debuginfod enabled off",
	"may-call-functions off",
	"libthread-db-search-path /dev/null",
	// Left to itself, gdb opens whatever the core names, and uses a library of any build.
	"sysroot /dev/null",
	"auto-solib-add off",
	"debug-file-directory /dev/null",
	"osabi GNU/Linux",
	"backtrace past-main on",
	"print elements 64",
	"print max-depth 3",
	"print null-stop on",
	"print static-members off",
	"print frame-arguments none",
	"print entry-values if-needed",
};

const struct answer *script_ask(struct script *script, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	text_format(&script->commands, "interpreter-exec mi \"%" PRIu32 "%zu%s\"\n",
	            script->password, script->answers.count,
	            arena_vformat(&script->arena, format, arguments));
	va_end(arguments);
	return *PUSH(&script->arena, script->answers) = NEW(&script->arena, struct answer);
}

const char *script_share(struct script *script, int fd)
{
	int own = *PUSH(&script->arena, script->fds) = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return arena_format(&script->arena, "/proc/self/fd/%d", own);
}

void script_start(struct script *script, struct space *space)
{
	*script = (struct script){ .space = space };
	if (getrandom(&script->password, sizeof script->password, GRND_NONBLOCK) < 0)
		script->password = (uint32_t)getpid();
	for (size_t i = 0; i < COUNT(settings); i++)
		script_ask(script, "-gdb-set %s", settings[i]);
	script->core = script_ask(script, "-target-select core %s",
	                          script_share(script, space->snapshot->fd));
	// A gdb that does not know the architecture still opens the core.
	script->registers = script_ask(script, "-data-evaluate-expression $pc+0");
}

static void release_files(struct script *script)
{
	while (script->made.count)
		remove(script->made.at[--script->made.count]);
	while (script->fds.count)
		close_fd(&script->fds.at[--script->fds.count]);
}

void script_free(struct script *script)
{
	release_files(script);
	text_free(&script->commands);
	arena_free(&script->arena);
}

static void take_answer(struct script *script, const char *line)
{
	char *rest;
	size_t index = strtoul(line, &rest, 10);
	if (*rest != '^' || index >= script->answers.count)
		return;
	const char *comma = strchr(rest, ',');
	const struct mi *results = mi_parse(&script->arena, comma ? comma + 1 : "");
	if (results && !starts_with(rest, "^error"))
		script->answers.at[index]->results = results;
	else
		script->answers.at[index]->error =
			or_else(mi_text(results, "msg"), "no reason given");
}

// Returns the last line that is not of the machine interface, which may say what went wrong.
static const char *take_answers(struct script *script, struct text *output)
{
	const char *password = arena_format(&script->arena, "%" PRIu32, script->password);
	const char *remark = "it said nothing";
	for (char *rest = output->bytes, *line; (line = strsep(&rest, "\n"));)
		if (starts_with(line, password))
			take_answer(script, line + strlen(password));
		else if (!strchr("~&=*^(", *line))
			remark = line;
	return arena_format(&script->arena, "%.200s", remark);
}

static bool is_foreign(const struct script *script)
{
	return script->space->snapshot->arch != arch_native();
}

static enum child_end run_program(struct script *script, struct child *child, const char *program)
{
	CLEANUP(close_fd) int file = memfd_create("script", MFD_CLOEXEC);
	if (file < 0 || !write_all(file, script->commands.bytes, script->commands.length)) {
		child->detail = errno;
		return CHILD_NOT_STARTED;
	}
	// clang-format off
	const char *argv[] = {
		program, "-nx", "-batch", "-cd", "/",
		"-iex", "set auto-load off",
		"-iex", "set auto-load safe-path /dev/null",
		"-x", script_share(script, file), NULL
	};
	// clang-format on
	child->argv = argv;
	child->inherited = script->fds;
	enum child_end end = child_run(child);
	child->argv = NULL;
	return end;
}

// Returns the warning's code, or NULL if all went well.
static const char *judge(struct script *script, const struct child *child, enum child_end end,
                         const char *remark, struct why *why)
{
	const struct answer *last = script->answers.at[script->answers.count - 1];
	if (end == CHILD_NOT_STARTED) {
		explain(why, "%s; install gdb, or name it with --gdb", strerror(child->detail));
		return "no-gdb";
	}
	if (end == CHILD_TIMED_OUT) {
		explain(why, "it did not finish in %" PRIu64 " s; allow more with --timeout",
		        child->timeout);
		return "timeout";
	}
	if (end == CHILD_FLOODED)
		explain(why, "it printed too much, and was stopped");
	else if (end == CHILD_KILLED)
		explain(why, "it died of signal %d; try another with --gdb", child->detail);
	else if (script->core->error)
		explain(why, "%.200s", script->core->error);
	else if (script->registers->error)
		explain(why, "it finds no registers in the core");
	else if (!last->results && !last->error)
		explain(why, "it ended early, with status %d: %s", child->detail, remark);
	else
		return NULL;
	return "gdb-failed";
}

bool script_run(struct script *script, struct gdb *gdb, struct writer *out)
{
	const struct snapshot *snapshot = script->space->snapshot;
	struct child child = { .timeout = gdb->timeout };
	bool wants_multiarch = !gdb->program && is_foreign(script);
	const char *program = or_else(gdb->program, wants_multiarch ? "gdb-multiarch" : "gdb");
	enum child_end end = run_program(script, &child, program);
	bool lacks_multiarch = wants_multiarch && end == CHILD_NOT_STARTED;
	if (lacks_multiarch) // some distributions build every architecture into gdb itself
		end = run_program(script, &child, program = "gdb");
	release_files(script); // now, since a write to a closed pipe would end us

	struct why why;
	const char *code = judge(script, &child, end, take_answers(script, &child.output), &why);
	text_free(&child.output);
	if (!code)
		return true;
	WRITE_WARNING(out, code, "cannot run %s on %s: %s%s", program, snapshot->source, why.text,
	              lacks_multiarch ? "; a core of another architecture needs gdb-multiarch"
	                              : "");
	gdb->failed = true;
	return false;
}
