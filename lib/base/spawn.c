#include "base/spawn.h"

#include <errno.h>
#include <libgen.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t spawn(const char *const *argv, int input, int output, struct why *why)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	if (input >= 0)
		posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	if (output >= 0)
		posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	pid_t child;
	int error = posix_spawnp(&child, argv[0], &actions, NULL, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (error)
		explain(why, "cannot run %s: %s", argv[0], strerror(error));
	return error ? -1 : child;
}

int await_exit(pid_t child)
{
	int status;
	if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		return 2;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

const char *tool_path(struct arena *arena, const char *name)
{
	CLEANUP(free_pointer) char *self = realpath("/proc/self/exe", NULL);
	const char *beside = self ? arena_format(arena, "%s/%s", dirname(self), name) : name;
	return self && access(beside, X_OK) == 0 ? beside : name;
}
