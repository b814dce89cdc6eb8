// Three threads wait for a lock that records its owner, who sleeps. The variant is the lock.
#include "../scenario.h"

#include <link.h>
#include <sys/mman.h>

static pthread_mutex_t own_mutex, *mutex = &own_mutex;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static const char *kind;

static int is(const char *name)
{
	return strcmp(kind, name) == 0;
}

FRAME static int dawdle(struct dl_phdr_info *module, size_t size, void *role)
{
	(void)module;
	(void)size;
	announce(role);
	return (int)sleep(LIFETIME) + 1;
}

static void *hold(void *unused)
{
	if (is("loader"))
		dl_iterate_phdr(dawdle, "holder");
	else if (is("stdio"))
		flockfile(stderr);
	else if (is("rwlock-reader") || is("rwlock-writer"))
		pthread_rwlock_wrlock(&rwlock);
	else
		pthread_mutex_lock(mutex);
	dawdle(NULL, 0, "holder");
	return unused;
}

static void *want(void *unused)
{
	struct timespec deadline = { time(NULL) + LIFETIME, 0 };
	announce("waiter");
	if (is("loader"))
		dl_iterate_phdr(dawdle, "unreached");
	else if (is("stdio"))
		fprintf(stderr, "%s\n", kind);
	else if (is("rwlock-reader"))
		pthread_rwlock_rdlock(&rwlock);
	else if (is("rwlock-writer"))
		pthread_rwlock_wrlock(&rwlock);
	else if (is("timed"))
		pthread_mutex_timedlock(mutex, &deadline);
	else
		pthread_mutex_lock(mutex);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_mutexattr_t type;
	kind = argv[argc - 1];
	pthread_mutexattr_init(&type);
	if (is("recursive") || is("errorcheck"))
		pthread_mutexattr_settype(&type, is("recursive") ? PTHREAD_MUTEX_RECURSIVE
		                                                 : PTHREAD_MUTEX_ERRORCHECK);
#ifdef __GLIBC__
	if (is("adaptive"))
		pthread_mutexattr_settype(&type, PTHREAD_MUTEX_ADAPTIVE_NP);
#endif
	if (is("robust"))
		pthread_mutexattr_setrobust(&type, PTHREAD_MUTEX_ROBUST);
	if (is("inherit"))
		pthread_mutexattr_setprotocol(&type, PTHREAD_PRIO_INHERIT);
	if (is("shared")) {
		pthread_mutexattr_setpshared(&type, PTHREAD_PROCESS_SHARED);
		mutex = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	}
	if (is("heap")) {
		mutex = calloc(1000, sizeof *mutex);
		mutex += 700;
	}
	pthread_mutex_init(mutex, &type);
	start(hold, NULL);
	start_many(3, want, NULL);
	return ready_and_rest();
}
