// Six workers that wait for orders. On SIGUSR1 an audit takes the ledger and sleeps, and four of
// them get an order and queue for it. With -DREBUILT, all code and data lie elsewhere.
#include "../../scenarios/scenario.h"

#include <semaphore.h>
#include <signal.h>

#ifdef REBUILT
char padding[512] = { 1 };

int more_code(int n)
{
	return printf("%d %s", n, padding) + printf("%d", padding[n]);
}
#endif

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static sem_t orders;

FRAME static void next_order(void)
{
	while (sem_wait(&orders) != 0)
		continue;
}

static inline __attribute__((always_inline)) void lock_ledger(void)
{
	pthread_mutex_lock(&ledger);
}

FRAME static void book(void)
{
	lock_ledger();
	pthread_mutex_unlock(&ledger);
	NO_TAIL_CALL();
}

static void *work(void *unused)
{
	announce("worker");
	for (;;) {
		next_order();
		book();
	}
	return unused;
}

FRAME static void audit(void)
{
	lock_ledger();
	for (int i = 0; i < 4; i++)
		sem_post(&orders);
	sleep(LIFETIME);
	NO_TAIL_CALL();
}

int main(void)
{
	sigset_t go;
	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	sem_init(&orders, 0, 0);
	start_many(6, work, NULL);
	ready();
	if (sigtimedwait(&go, NULL, &(struct timespec){ LIFETIME }) == SIGUSR1)
		audit();
	return 0;
}
