// usage: chain COUNT
//
// Each thread holds its own mutex and waits for that of the one before it. The first one sleeps.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_barrier_t all_held;

static void *wait_in_line(void *own)
{
	pthread_mutex_lock(own);
	pthread_barrier_wait(&all_held);
	pthread_mutex_lock((pthread_mutex_t *)own - 1);
	return NULL;
}

int main(int argc, char **argv)
{
	enum { CONTENDED = 2 };
	unsigned count = (unsigned)strtoul(argv[argc - 1], NULL, 10);
	pthread_mutex_t *locks = calloc(count + 1, sizeof *locks);
	pthread_attr_t small;
	pthread_t thread;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 64 << 10);
	pthread_barrier_init(&all_held, NULL, count + 1);
	pthread_mutex_lock(locks);
	for (unsigned i = 1; i <= count; i++)
		pthread_create(&thread, &small, wait_in_line, &locks[i]);
	pthread_barrier_wait(&all_held);
	for (unsigned i = 0; i < count; i++)
		while (__atomic_load_n((int *)&locks[i], __ATOMIC_RELAXED) != CONTENDED)
			usleep(1000);
	dprintf(STDOUT_FILENO, "ready\n");
	return (int)sleep(300);
}
