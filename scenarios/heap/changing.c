// Heaps that never hold still, all sound but one. The program ends if a block or a wait of its own
// is disturbed.

#include "../scenario.h"

#include <sys/epoll.h>

enum { BLOCKS = 20000, WORKERS = 3, BURST = 200 };

// A wait in epoll is one that a capture does not stop, so that thread runs while its heap is
// copied.
static void *churn(void *uses_epoll)
{
	unsigned **blocks = calloc(BLOCKS, sizeof *blocks), seed = (unsigned)announced;
	int poller = epoll_create1(0);
	CHECK(blocks && poller >= 0);
	for (unsigned long step = 0; step < 1UL << 32; step++) {
		unsigned i = step < BLOCKS ? (unsigned)step : (unsigned)rand_r(&seed) % BLOCKS;
		CHECK(!blocks[i] || *blocks[i] == i);
		free(blocks[i]);
		size_t size = 8 + (size_t)rand_r(&seed) % (8U << rand_r(&seed) % 12);
		CHECK(blocks[i] = malloc(size));
		*(unsigned *)memset(blocks[i], 0x5a, size) = i;
		struct epoll_event event;
		if (uses_epoll && step > BLOCKS && step % BURST == 0)
			CHECK(epoll_wait(poller, &event, 1, 1) == 0);
		if (step == BLOCKS)
			announce(syscall(SYS_gettid) == getpid() ? "ready" : "busy");
	}
	return NULL;
}

int main(int argc, char **argv)
{
	alarm(LIFETIME);
	announce("restless");
	if (VARIANT("threads"))
		start_many(WORKERS, churn, NULL);
	if (VARIANT("damaged")) {
		char *volatile first = malloc(3000), *volatile second = malloc(3000);
		CHECK(first && second && (first = malloc(3000)));
		((volatile size_t *)second)[-1] = 0x4141414141414141;
	}
	churn(VARIANT("event-loop") || VARIANT("damaged") ? argv : NULL);
}
