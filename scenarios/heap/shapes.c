// Heaps of several shapes. Each prints what malloc itself reports, once nothing will change.

#include "report.h"

#include <stdint.h>
#include <sys/mman.h>

enum { MIB = 1 << 20, WORKERS = 8 };

static void *fill(size_t size)
{
	void *volatile block = malloc(size);
	CHECK(block);
	return memset(block, 0x5a, size);
}

static unsigned next_random(unsigned *state)
{
	return (*state = *state * 1103515245 + 12345) >> 8;
}

// Fills so many bytes with blocks of one size, and frees all but one in so many.
static void fill_and_thin(size_t bytes, size_t size, size_t one_in)
{
	void **list = NULL;
	for (size_t i = 0; i < bytes / size; i++) {
		void **block = fill(size);
		*block = list;
		list = block;
	}
	for (size_t i = 0; list; i++) {
		void **block = list;
		list = *block;
		if (i % one_in)
			free(block);
	}
}

// Leaves chunks in every kind of list.
static void churn(unsigned seed)
{
	void *blocks[2000] = { 0 };
	for (int i = 0; i < 20000; i++) {
		void **block = &blocks[next_random(&seed) % 2000];
		free(*block);
		*block = fill(8 + next_random(&seed) % (8 << next_random(&seed) % 10));
	}
	fill_and_thin(20000, 40, 2);
}

static void *work(void *shape)
{
	if (strcmp(shape, "bloated") == 0)
		fill_and_thin(8 * MIB, 2000, SIZE_MAX);
	else if (strcmp(shape, "wide") == 0)
		fill_and_thin(70 * MIB, 60000, 1);
	churn((unsigned)announced);
	announce("worker");
	sleep(LIFETIME);
	return NULL;
}

// Leaks a mebibyte for each SIGUSR1, or all the time.
static void leak(sigset_t *signals)
{
	for (int i = 0, signal; i < 500; i++) {
		for (int j = 0; j < 4096; j++)
			fill(248);
		report();
		announce(i ? "leaked" : signals ? "ready" : "restless");
		if (signals)
			sigwait(signals, &signal);
		else if (i)
			usleep(20000);
		else
			ready();
	}
}

static void interrupt_sbrk(int scatters)
{
	for (int i = 0; i < 3; i++) {
		char *end = sbrk(scatters ? 0 : 10000);
		if (scatters)
			(void)!mmap(end, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
		else
			memset(end, 0x21, 10000);
		churn((unsigned)i);
		fill_and_thin(MIB, 500, 1);
	}
}

int main(int argc, char **argv)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	churn(1);
	CHECK(fill(MIB) && fill(300000) && memalign(1 << 16, 200000));
	if (VARIANT("arenas") || VARIANT("bloated"))
		start_many(WORKERS, work, argv[1]);
	if (VARIANT("wide"))
		start(work, argv[1]);
	if (VARIANT("fragmented") || VARIANT("trimmed"))
		fill_and_thin(48 * MIB, 200, 150);
	if (VARIANT("trimmed"))
		malloc_trim(0);
	if (VARIANT("sbrk") || VARIANT("scattered"))
		interrupt_sbrk(VARIANT("scattered"));
	if (VARIANT("leak") || VARIANT("steady-leak"))
		leak(VARIANT("leak") ? &signals : NULL);
	report();
	return ready_and_rest();
}
