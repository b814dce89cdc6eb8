// Ten threads queue behind a holder that sleeps; 500 with the argument "crowd".
#include "scenario.h"

static pthread_mutex_t cache_mutex = PTHREAD_MUTEX_INITIALIZER;
static int cached;

FRAME static void wait_for_backend(unsigned seconds)
{
	sleep(seconds);
	NO_TAIL_CALL();
}

static void *refresh_cache(void *unused)
{
	pthread_mutex_lock(&cache_mutex);
	announce("holder");
	wait_for_backend(LIFETIME);
	cached++;
	pthread_mutex_unlock(&cache_mutex);
	return unused;
}

static inline __attribute__((always_inline)) void lock_cache(void)
{
	pthread_mutex_lock(&cache_mutex);
}

FRAME static int look_up(int key)
{
	lock_cache();
	int value = cached + key;
	pthread_mutex_unlock(&cache_mutex);
	return value;
}

static void *serve(void *unused)
{
	announce("waiter");
	return look_up(42) ? unused : NULL;
}

int main(int argc, char **argv)
{
	pthread_t holder = start(refresh_cache, NULL);
	start_many(VARIANT("crowd") ? 500 : 10, serve, NULL);
	ready();
	return pthread_join(holder, NULL);
}
