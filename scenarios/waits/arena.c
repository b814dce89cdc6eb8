// Threads wait for glibc's only arena, which malloc_stats holds while it writes to a slow stream.
#include "../scenario.h"

#include <malloc.h>

static pthread_barrier_t arena_is_held;

static ssize_t write_slowly(void *cookie, const char *bytes, size_t size)
{
	(void)cookie;
	(void)bytes;
	announce("holder");
	pthread_barrier_wait(&arena_is_held);
	sleep(LIFETIME);
	return (ssize_t)size;
}

static void *allocate(void *unused)
{
	free(strdup("this thread now has its arena"));
	announce("waiter");
	pthread_barrier_wait(&arena_is_held);
	return unused ? unused : malloc(50000);
}

static void *print_statistics(void *unused)
{
	malloc_stats();
	return unused;
}

int main(void)
{
	mallopt(M_ARENA_MAX, 1);
	pthread_barrier_init(&arena_is_held, NULL, 4);
	stderr = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_slowly });
	setvbuf(stderr, NULL, _IONBF, 0);
	start_many(3, allocate, NULL);
	start(print_statistics, NULL);
	return ready_and_rest();
}
