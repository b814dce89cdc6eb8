// usage: server COUNTER BUSY
//
// A server with a thread for each of 100 connections. Four clients, in a process of their own, go
// round the first BUSY connections with one request each at a time, and count the answers in the
// file.

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CONNECTIONS = 100, CLIENTS = 4, WORK = 40000 };

static int ends[CONNECTIONS][2];
static size_t busy;
static uint64_t *answers;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t table;

__attribute__((noinline)) static uint64_t handle(uint64_t request)
{
	for (int i = 0; i < WORK; i++)
		request = request * 6364136223846793005 + 1;
	pthread_mutex_lock(&table_lock);
	request = table += request;
	pthread_mutex_unlock(&table_lock);
	return request;
}

static void *serve(void *connection)
{
	int fd = *(int *)connection;
	for (uint64_t word; recv(fd, &word, sizeof word, 0) > 0; send(fd, &word, sizeof word, 0))
		word = handle(word);
	_exit(1);
}

static void *ask(void *first)
{
	uint64_t word = 0;
	for (size_t i = (size_t)first;; i = (i + CLIENTS) % busy) {
		if (send(ends[i][1], &word, sizeof word, 0) < 0 ||
		    recv(ends[i][1], &word, sizeof word, 0) <= 0)
			_exit(1);
		__atomic_add_fetch(answers, 1, __ATOMIC_RELAXED);
	}
}

int main(int argc, char **argv)
{
	pthread_t thread;
	int file = argc == 3 ? open(argv[1], O_RDWR | O_CREAT | O_TRUNC, 0600) : -1;
	if (file < 0 || ftruncate(file, sizeof *answers) < 0)
		return 2;
	busy = strtoul(argv[2], NULL, 10);
	answers = mmap(NULL, sizeof *answers, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	for (size_t i = 0; i < CONNECTIONS; i++)
		socketpair(AF_UNIX, SOCK_STREAM, 0, ends[i]);
	if (fork() == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (size_t i = 1; i < CLIENTS; i++)
			pthread_create(&thread, NULL, ask, (void *)i);
		ask(NULL);
	}
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	for (size_t i = 0; i < CONNECTIONS; i++)
		pthread_create(&thread, NULL, serve, ends[i]);
	puts("ready");
	fflush(stdout);
	return pthread_join(thread, NULL);
}
