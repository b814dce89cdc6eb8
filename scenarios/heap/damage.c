// Ways to damage a heap. With a second argument, the program goes on until malloc notices.

#include "../scenario.h"

#include <malloc.h>
#include <signal.h>

// Hides a pointer's history from the compiler.
static char *launder(void *volatile block)
{
	return block;
}

static void *victim(void *block)
{
	dprintf(STDOUT_FILENO, "victim 0x%016lx\n", (unsigned long)block - 16);
	return block;
}

// The block after the one returned is the victim.
static char *neighbours(size_t size, char **second)
{
	char *first = launder(malloc(size));
	*second = victim(malloc(size));
	CHECK(launder(malloc(size)));
	return memset(first, 'a', size);
}

static void overflow(int goes_on)
{
	char *second, *first = neighbours(3000, &second);
	memset(launder(first), 'A', 3000 + 24);
	if (goes_on)
		free(second);
}

static void off_by_one(int goes_on)
{
	char *second, *first = neighbours(4088, &second);
	launder(first)[4088] = '\0';
	if (goes_on)
		free(second);
}

static void overflow_top(int goes_on)
{
	char *last = launder(malloc(5000));
	memset(victim(last + malloc_usable_size(last) + 8) - 8, 0xff, 8);
	if (goes_on)
		CHECK(launder(malloc(6000)));
}

// The tcache takes seven chunks of a size, and no large ones.
static void write_after_free(size_t size, int others, int goes_on)
{
	char *blocks[8], *block;
	for (int i = 0; i < others; i++)
		blocks[i] = launder(malloc(size));
	neighbours(size, &block);
	for (int i = 0; i < others; i++)
		free(blocks[i]);
	free(launder(block));
	memset(block, 'B', 8);
	for (int i = 0; goes_on && i < 16; i++)
		CHECK(launder(malloc(size)));
}

static void free_twice(size_t size)
{
	char *block;
	neighbours(size, &block);
	free(launder(block));
	free(block);
}

// An arena's heaps are aligned to 64 MiB, and each begins with the arena's address.
static void *work(void *damage)
{
	char *block = launder(malloc(100));
	if (damage && strcmp(damage, "thread") == 0)
		overflow(0);
	else if (damage)
		memset((char *)victim(block - (unsigned long)block % (64 << 20) + 16) - 16, 'C', 8);
	announce("worker");
	sleep(LIFETIME);
	return NULL;
}

// To all appearances, the C library might have been about to mend the heap.
static void rest_in_handler(int number)
{
	(void)number;
	ready_and_rest();
}

int main(int argc, char **argv)
{
	int goes_on = argc > 2;
	dprintf(STDOUT_FILENO, "%s", ""); // so that its own buffer comes first
	if (VARIANT("overflow"))
		overflow(goes_on);
	if (VARIANT("off-by-one"))
		off_by_one(goes_on);
	if (VARIANT("top"))
		overflow_top(goes_on);
	if (VARIANT("tcache"))
		write_after_free(200, 1, goes_on);
	if (VARIANT("fast-bin"))
		write_after_free(56, 7, goes_on);
	if (VARIANT("bin"))
		write_after_free(5000, 0, goes_on);
	if (VARIANT("twice-small") || VARIANT("twice-large"))
		free_twice(VARIANT("twice-small") ? 40 : 5000);
	if (VARIANT("invalid"))
		free(launder(launder(calloc(1, 100)) + 32));
	if (VARIANT("thread") || VARIANT("header")) {
		start(work, argv[1]);
		start(work, NULL);
	}
	if (VARIANT("interrupted")) {
		overflow(0);
		signal(SIGUSR1, rest_in_handler);
		raise(SIGUSR1);
	}
	return ready_and_rest();
}
