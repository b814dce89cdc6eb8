// herd THREADS DEPTH HEAP_MB: a convoy of waiters, each DEPTH calls deep, behind one sleeping
// holder, with a touched heap. Prints "ready", then "gap MICROSECONDS" for each stall of its
// heartbeat over 0.5 ms: the pause as the target itself feels it.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t herd_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int arrived;
static int depth;
static uint64_t *volatile heap;

static long now_us(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000 + t.tv_nsec / 1000;
}

__attribute__((noinline)) static int descend(int left)
{
	volatile char pad[96];
	pad[0] = (char)left;
	if (left > 0)
		return descend(left - 1) + pad[0];
	arrived++;
	pthread_mutex_lock(&herd_lock);
	return pad[0];
}

static void *waiter(void *unused)
{
	return (char *)unused + descend(depth);
}

static void *heartbeat(void *unused)
{
	for (long last = now_us();;) {
		usleep(100);
		long now = now_us();
		if (now - last > 500)
			dprintf(1, "gap %ld\n", now - last);
		last = now;
	}
	return unused;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	int threads = atoi(argv[1]);
	size_t words = (size_t)atoi(argv[3]) << 17;
	depth = atoi(argv[2]);
	heap = malloc(words * 8 + 8);
	for (size_t i = 0; i < words; i++)
		heap[i] = i * 0x9e3779b97f4a7c15u;
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	pthread_mutex_lock(&herd_lock);
	pthread_t t;
	for (int i = 0; i < threads; i++)
		if (pthread_create(&t, &small, waiter, NULL))
			return 1;
	while (arrived < threads)
		usleep(1000);
	pthread_create(&t, &small, heartbeat, NULL);
	usleep(50000);
	dprintf(1, "ready\n");
	for (int i = 0; i < 1800; i++)
		sleep(1);
	return 0;
}
