// Native code for extension.py, which loads it with ctypes.

#include <pthread.h>
#include <unistd.h>

int PyGILState_Ensure(void);

void take_cache(void), call_back_with_cache(int signal_fd), wait_for_device(void);
int parse_header(const int *header);

static pthread_mutex_t cache_mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile int is_wanted;

void wait_for_device(void)
{
	while (sleep(300))
		continue;
}

void take_cache(void)
{
	is_wanted = 1;
	pthread_mutex_lock(&cache_mutex);
	pthread_mutex_unlock(&cache_mutex);
}

void call_back_with_cache(int signal_fd)
{
	pthread_mutex_lock(&cache_mutex);
	close(signal_fd);
	while (!is_wanted)
		usleep(1000);
	PyGILState_Ensure();
	pthread_mutex_unlock(&cache_mutex);
}

int parse_header(const int *header)
{
	return *header + 1;
}
