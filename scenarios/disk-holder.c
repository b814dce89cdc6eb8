// The holder of a request queue's mutex writes to disk, and six threads wait to enqueue.
#include "scenario.h"

#include <fcntl.h>

static pthread_mutex_t request_queue_mutex = PTHREAD_MUTEX_INITIALIZER;
static char block[1 << 20];
static int queued;

FRAME static void disk_write(int journal)
{
	CHECK(pwrite(journal, block, sizeof block, 0) > 0);
}

static void *flush_queue(void *unused)
{
	int journal = open("journal", O_CREAT | O_WRONLY | O_DSYNC, 0600);
	pthread_mutex_lock(&request_queue_mutex);
	announce("busy-holder");
	for (time_t end = time(NULL) + LIFETIME; time(NULL) < end;)
		disk_write(journal);
	pthread_mutex_unlock(&request_queue_mutex);
	return unused;
}

FRAME static void enqueue_request(void)
{
	pthread_mutex_lock(&request_queue_mutex);
	queued++;
	pthread_mutex_unlock(&request_queue_mutex);
}

static void *serve(void *unused)
{
	announce("waiter");
	enqueue_request();
	return unused;
}

int main(void)
{
	pthread_t holder = start(flush_queue, NULL);
	start_many(6, serve, NULL);
	ready();
	return pthread_join(holder, NULL);
}
