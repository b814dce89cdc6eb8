#include "watch/subject.h"

#include "live/target.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool check_permission(const struct subject *subject, struct why *why)
{
	CLEANUP(close_fd) int memory = openat(subject->proc, "mem", O_RDONLY | O_CLOEXEC);
	if (memory >= 0 || (errno != EACCES && errno != EPERM))
		return true;
	explain_refusal(subject->pid, why);
	return fail(why, "process %d could not be captured: %s", subject->pid, why->text);
}

bool subject_open(struct subject *subject, const struct capture_options *options, struct why *why)
{
	CLEANUP(capture_free) struct capture capture = { .options = options };
	pid_list pids = { 0 };
	if (!capture_pids(&capture, &pids, why))
		return false;
	int pid = pids.at[0];
	*subject = (struct subject){ pid, (int)syscall(SYS_pidfd_open, pid, 0),
		                     open(arena_format(&capture.arena, "/proc/%d", pid),
		                          O_DIRECTORY | O_CLOEXEC),
		                     .options = options };
	const char *name = or_else(proc_read(subject->proc, "comm"), "");
	snprintf(subject->program, sizeof subject->program, "%.*s", (int)strcspn(name, "\n"), name);
	if (subject->proc < 0 || subject_has_ended(subject))
		return fail(why, "process %d has ended", pid);
	return check_permission(subject, why);
}

// The directory, too, stays with the process for which it was opened.
bool subject_has_ended(const struct subject *subject)
{
	if (subject->pidfd >= 0)
		return poll(&(struct pollfd){ subject->pidfd, POLLIN }, 1, 0) > 0;
	const char *status = proc_read(subject->proc, "status");
	return !status || (starts_with(proc_value(status, "State:"), "Z") &&
	                   proc_number(status, "Threads:") <= 1);
}

bool subject_writes_to(const struct subject *subject, int pipe)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct stat ours, its;
	if (fstat(pipe, &ours) < 0 || !S_ISFIFO(ours.st_mode))
		return false;
	number_list fds = proc_numbers(&arena, subject->proc, "fd");
	EACH (fd, fds)
		if (fstatat(subject->proc, arena_format(&arena, "fd/%d", *fd), &its, 0) == 0 &&
		    its.st_dev == ours.st_dev && its.st_ino == ours.st_ino)
			return true;
	return false;
}

pid_list subject_family(struct arena *arena, const struct subject *subject)
{
	pid_list family = { 0 }, found = { 0 };
	*PUSH(arena, family) = subject->pid;
	if (!subject->options->with_children)
		return family;
	const char *word = arena_format(arena, "%d", subject->pid);
	struct capture_options options = { { &word, 1 }, .with_children = true };
	CLEANUP(capture_free) struct capture capture = { .options = &options };
	struct why why;
	if (capture_pids(&capture, &found, &why))
		for (size_t i = 1; i < found.count; i++)
			*PUSH(arena, family) = found.at[i];
	return family;
}
