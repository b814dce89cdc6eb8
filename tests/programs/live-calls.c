// Threads in the calls that a stop disturbs. Each prints "harm ROLE" if its call ever returns.
// "ticks" waits 300 ms at a time and prints "tick" for each; "churn" enters and leaves epoll_wait.
#include "../../scenarios/scenario.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>

static char block[1 << 20];

static void make_call(const char *role)
{
	struct epoll_event event;
	struct timeval timeout = { LIFETIME, 0 };
	sigset_t signals;
	int ends[2], events = epoll_create1(0);
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR2);
	CHECK(strcmp(role, "pipe-write") == 0 ? pipe(ends) == 0
	                                      : socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	if (strcmp(role, "epoll") == 0)
		epoll_wait(events, &event, 1, -1);
	if (strcmp(role, "sigtimedwait") == 0)
		sigtimedwait(&signals, NULL, &(struct timespec){ LIFETIME, 0 });
	if (strcmp(role, "timed-read") == 0 &&
	    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0)
		CHECK(read(ends[0], block, 1) != 0);
	if (strcmp(role, "receive-all") == 0 && write(ends[1], "half", 4) == 4)
		recv(ends[0], block, 8, MSG_WAITALL);
	if (strcmp(role, "pipe-write") == 0 || strcmp(role, "send") == 0)
		CHECK(write(ends[1], block, sizeof block) != 0);
	while (strcmp(role, "busy-ticks") == 0 && epoll_wait(events, &event, 1, 300) == 0)
		dprintf(STDOUT_FILENO, "tick\n");
	for (volatile int work = 0;
	     strcmp(role, "busy-churn") == 0 && epoll_wait(events, &event, 1, 1) == 0; work = 0)
		while (work < 20000)
			work++;
}

static void *call(void *role)
{
	announce(role);
	make_call(role);
	dprintf(STDOUT_FILENO, "harm %s: %s\n", (char *)role, strerror(errno));
	return NULL;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		start(call, argv[i]);
	return ready_and_rest();
}
