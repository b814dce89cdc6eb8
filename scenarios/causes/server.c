// A server whose threads all sleep on condition variables or semaphores, in sickness and in health.
#include "../scenario.h"

#include <semaphore.h>
#include <sys/socket.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
static sem_t permits;
static int spare = 2;
static const char *kind;

FRAME static void sleep_on(pthread_cond_t *condition)
{
	announce("waiter");
	pthread_cond_wait(condition, &mutex);
	NO_TAIL_CALL();
}

FRAME static void sleep_alone(void)
{
	pthread_cond_t own = PTHREAD_COND_INITIALIZER;
	pthread_mutex_lock(&mutex);
	sleep_on(&own);
	NO_TAIL_CALL();
}

FRAME static void take_link(void)
{
	if (strcmp(kind, "semaphore-pool") == 0) {
		if (sem_trywait(&permits) == 0)
			return;
		announce("waiter");
		sem_wait(&permits);
	}
	pthread_mutex_lock(&mutex);
	while (!spare)
		sleep_on(&returned);
	spare--;
	pthread_mutex_unlock(&mutex);
}

FRAME static void ask_backend(void)
{
	announce("user");
	sleep(LIFETIME);
	NO_TAIL_CALL();
}

FRAME static void open_table(void)
{
	if (strcmp(kind, "pile-up") == 0)
		sleep_alone();
	take_link();
	ask_backend();
	NO_TAIL_CALL();
}

FRAME static void run_statement(void)
{
	open_table();
	NO_TAIL_CALL();
}

FRAME static void handle_request(void)
{
	run_statement();
	NO_TAIL_CALL();
}

static void *connection(void *has_request)
{
	if (has_request)
		handle_request();
	sleep_alone();
	return NULL;
}

static void *take_turns_to_accept(void *listener)
{
	announce("worker");
	pthread_mutex_lock(&mutex);
	accept(*(int *)listener, NULL, NULL);
	pthread_mutex_unlock(&mutex);
	return NULL;
}

static void *cross_semaphores(void *own)
{
	announce("waiter");
	sem_wait(own);
	return NULL;
}

int main(int argc, char **argv)
{
	kind = argv[argc - 1];
	if (VARIANT("followers")) {
		static int listener;
		listener = socket(AF_UNIX, SOCK_STREAM, 0);
		CHECK(bind(listener, &(struct sockaddr){ AF_UNIX, "socket" },
		           sizeof(struct sockaddr)) == 0 &&
		      listen(listener, 1) == 0);
		start_many(4, take_turns_to_accept, &listener);
		return ready_and_rest();
	}
	if (VARIANT("no-waker")) {
		static sem_t semaphores[2];
		sem_init(&semaphores[0], 0, 0);
		sem_init(&semaphores[1], 0, 0);
		start(cross_semaphores, &semaphores[0]);
		ready();
		cross_semaphores(&semaphores[1]);
	}
	sem_init(&permits, 0, 2);
	start_many(10, connection, NULL);
	start_many(VARIANT("thread-cache") ? 0 : 8, connection, &spare);
	return ready_and_rest();
}
