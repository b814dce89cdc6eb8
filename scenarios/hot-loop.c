// A loop that never ends. With "locked" it holds a mutex that four threads want.
#include "scenario.h"

static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile unsigned long slot = 1;

FRAME static void find_free_slot(void)
{
	while (slot)
		slot = (slot * 6364136223846793005UL) | 1;
}

static void *rehash(void *unused)
{
	pthread_mutex_lock(&table_mutex);
	announce("busy");
	find_free_slot();
	pthread_mutex_unlock(&table_mutex);
	return unused;
}

static void *insert(void *unused)
{
	announce("waiter");
	pthread_mutex_lock(&table_mutex);
	return unused;
}

int main(int argc, char **argv)
{
	start(rehash, NULL);
	start_many(VARIANT("locked") ? 4 : 0, insert, NULL);
	return ready_and_rest();
}
