// Three threads wait for something that records no owner. The variant says what.
#include "../scenario.h"

#include <semaphore.h>

enum { FUTEX_WAIT_PRIVATE = 128 };

static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_barrier_t barrier;
static pthread_spinlock_t spinlock;
static sem_t semaphore;
static volatile int flag;
static const char *kind;

// Laid out exactly as a mutex that is held, but it is the program's own.
static _Alignas(8) int look_alike[10] = { 2, 0, 0, 1 };

static int is(const char *name)
{
	return strcmp(kind, name) == 0;
}

FRAME static void dawdle(void)
{
	announce("holder");
	sleep(LIFETIME);
}

static void *hold(void *unused)
{
	look_alike[2] = (int)syscall(SYS_gettid);
	pthread_rwlock_rdlock(&rwlock);
	pthread_spin_lock(&spinlock);
	pthread_once(&once, dawdle);
	return unused;
}

static void *want(void *unused)
{
	announce(is("spinlock") || is("flag") ? "busy" : "waiter");
	if (is("read-held"))
		pthread_rwlock_wrlock(&rwlock);
	if (is("condvar") && pthread_mutex_lock(&mutex) == 0)
		while (!flag)
			pthread_cond_wait(&condition, &mutex);
	if (is("semaphore"))
		sem_wait(&semaphore);
	if (is("barrier"))
		pthread_barrier_wait(&barrier);
	if (is("once"))
		pthread_once(&once, dawdle);
	if (is("spinlock"))
		pthread_spin_lock(&spinlock);
	while (is("futex"))
		syscall(SYS_futex, &flag, FUTEX_WAIT_PRIVATE, 0, NULL);
	while (is("look-alike"))
		syscall(SYS_futex, look_alike, FUTEX_WAIT_PRIVATE, 2, NULL);
	while (!flag)
		continue;
	return unused;
}

int main(int argc, char **argv)
{
	kind = argv[argc - 1];
	sem_init(&semaphore, 0, 0);
	pthread_barrier_init(&barrier, NULL, 4);
	pthread_spin_init(&spinlock, 0);
	start(hold, NULL);
	start_many(is("spinlock") || is("flag") ? 1 : 3, want, NULL);
	return ready_and_rest();
}
