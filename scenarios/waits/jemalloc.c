// Threads wait for a lock of jemalloc's, held while an arena's hook is slow to find memory.
// link: -ljemalloc
#include "../scenario.h"

#include <jemalloc/jemalloc.h>

static extent_hooks_t hooks, *usual;
static unsigned arena;
static volatile int is_slow;

static void *find_memory(extent_hooks_t *self, void *address, size_t size, size_t alignment,
                         bool *zero, bool *commit, unsigned index)
{
	(void)self;
	if (is_slow) {
		announce("holder");
		sleep(LIFETIME);
	}
	return usual->alloc(usual, address, size, alignment, zero, commit, index);
}

static void *allocate(void *role)
{
	if (role)
		announce(role);
	return mallocx(64 << 20, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE);
}

int main(void)
{
	extent_hooks_t *ours = &hooks;
	size_t size = sizeof(extent_hooks_t *);
	CHECK(mallctl("arena.0.extent_hooks", &usual, &size, NULL, 0) == 0);
	hooks = *usual;
	hooks.alloc = find_memory;
	size = sizeof arena;
	CHECK(mallctl("arenas.create", &arena, &size, &ours, sizeof(extent_hooks_t *)) == 0);
	is_slow = 1;
	start(allocate, NULL);
	start_many(3, allocate, "waiter");
	return ready_and_rest();
}
