// A healthy server with nothing to do: a pool of workers, an event loop and a housekeeper.
#include "scenario.h"

#include <sys/epoll.h>

static pthread_mutex_t queue_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;
static int jobs;

FRAME static void take_one(void)
{
	pthread_mutex_lock(&queue_mutex);
	while (!jobs)
		pthread_cond_wait(&queue_filled, &queue_mutex);
	jobs--;
	pthread_mutex_unlock(&queue_mutex);
}

static void *worker(void *unused)
{
	announce("worker");
	take_one();
	return unused;
}

static void *housekeeper(void *unused)
{
	announce("housekeeper");
	sleep(LIFETIME);
	return unused;
}

int main(void)
{
	struct epoll_event event;
	int events = epoll_create1(0);
	start_many(8, worker, NULL);
	start(housekeeper, NULL);
	ready();
	while (epoll_wait(events, &event, 1, LIFETIME * 1000) != 0)
		continue;
	return jobs++;
}
