// Processes of unusual shapes. The variant says which.
#include "../../scenarios/scenario.h"

#include <alloca.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>

unsigned long *volatile heap;

FRAME static void await_events(void)
{
	struct epoll_event event;
	epoll_wait(epoll_create1(0), &event, 1, LIFETIME * 1000);
	NO_TAIL_CALL();
}

// Leaves a chain of frames that look valid where later frames keep their buffers.
FRAME static void leave_traces(int depth)
{
	if (depth)
		leave_traces(depth - 1);
	NO_TAIL_CALL();
}

FRAME static void with_buffer(void)
{
	char buffer[700];
	__asm__ volatile("" : : "r"(buffer));
	announce("plain");
	await_events();
	NO_TAIL_CALL();
}

FRAME static void with_alloca(volatile size_t size)
{
	char *buffer = alloca(size);
	__asm__ volatile("" : : "r"(buffer));
	announce("alloca");
	await_events();
	NO_TAIL_CALL();
}

static void *serve(void *dynamic)
{
	leave_traces(80);
	if (dynamic)
		with_alloca((size_t)dynamic);
	with_buffer();
	NO_TAIL_CALL();
	return NULL;
}

static void handle(int signal)
{
	(void)signal;
	announce("handler"); // NOLINT(bugprone-signal-handler): raised on purpose, at a safe place
	sleep(LIFETIME);
	NO_TAIL_CALL();
}

static void *interrupted(void *unused)
{
	sigaltstack(&(stack_t){ mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE,
	                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	                        0, 1 << 16 },
	            NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handle, .sa_flags = SA_ONSTACK },
	          NULL);
	raise(SIGUSR1);
	NO_TAIL_CALL();
	return unused;
}

static void *named(void *unused)
{
	pthread_setname_np(pthread_self(), "a\tb\033[1m<i>");
	announce("named");
	sleep(LIFETIME);
	return unused;
}

int main(int argc, char **argv)
{
	if (VARIANT("reserve")) {
		size_t size = (size_t)1 << 40;
		heap = mmap(NULL, size, PROT_READ | PROT_WRITE,
		            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		CHECK(heap != MAP_FAILED);
		heap[0] = 11;
		heap[size / 16] = 22;
	}
	if (VARIANT("heap")) {
		heap = malloc(48 << 20);
		for (size_t i = 0; i < (48 << 20) / sizeof *heap; i++)
			heap[i] = i;
	}
	start(serve, NULL);
	if (VARIANT("alloca"))
		start(serve, (void *)(size_t)(argc * 200));
	start(interrupted, NULL);
	start(named, NULL);
	ready();
	if (VARIANT("headless"))
		pthread_exit(NULL);
	return (int)sleep(LIFETIME);
}
