// A child queues real-time signals at a busy parent until the file "enough" appears. Then the
// parent prints how many were sent and how many it handled.
#include "../../scenarios/scenario.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

static volatile long handled;

static void count(int signal)
{
	(void)signal;
	handled++;
}

int main(void)
{
	volatile struct {
		long sent, is_done;
	} *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	signal(SIGRTMIN, count);
	pid_t parent = getpid();
	if (fork() == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		while (getppid() == parent && access("enough", F_OK) != 0) {
			shared->sent += sigqueue(parent, SIGRTMIN, (union sigval){ 0 }) == 0;
			usleep(20);
		}
		shared->is_done = 1;
		_exit(0);
	}
	ready();
	while (!shared->is_done)
		continue;
	sched_yield(); // a system call, on whose return any signal still pending is handled
	dprintf(STDOUT_FILENO, "sent %ld\nhandled %ld\n", shared->sent, handled);
	return 0;
}
