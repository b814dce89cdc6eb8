// Waits that end in another process, or in the kernel. The first process is the one to diagnose.
#include "../scenario.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>

static char block[1 << 20];
static int signal_pipe[2];

// Returns 0 in the child, which must call child_is_set; in the parent, once it has.
static pid_t fork_child(void)
{
	CHECK(pipe(signal_pipe) == 0);
	pid_t child = fork();
	CHECK(child == 0 || read(signal_pipe[0], block, 1) == 1);
	return child;
}

static void child_is_set(void)
{
	announce("child");
	CHECK(write(signal_pipe[1], "", 1) == 1);
}

static void child_rests(void)
{
	child_is_set();
	_exit((int)sleep(LIFETIME));
}

static void lock_file(const char *how)
{
	int fd = open("job.lock", O_CREAT | O_RDWR, 0600);
	struct flock range = { F_WRLCK, SEEK_SET, 0, 100 };
	if (strcmp(how, "fcntl") == 0 || strcmp(how, "ofd") == 0)
		CHECK(fcntl(fd, *how == 'o' ? F_OFD_SETLKW : F_SETLKW, &range) == 0);
	else
		CHECK(flock(fd, LOCK_EX) == 0);
}

// When inherited, the process that took the lock exits, and /proc/locks goes on naming it.
static void wait_for_file(const char *how)
{
	if (fork_child() == 0) {
		lock_file(how);
		if (strcmp(how, "inherited") == 0 && fork())
			_exit(0);
		child_rests();
	}
	if (strcmp(how, "inherited") == 0)
		wait(NULL);
	ready();
	lock_file(how);
}

static void use_pipes(const char *how)
{
	int down[2], up[2];
	CHECK(pipe(down) == 0 && pipe(up) == 0);
	pid_t child = fork_child();
	close(child ? down[0] : down[1]);
	close(child ? up[1] : up[0]);
	if (!child && (strcmp(how, "full-pipe") == 0 || strcmp(how, "empty-pipe") == 0))
		child_rests();
	if (child)
		ready();
	else
		child_is_set();
	if (child && strcmp(how, "empty-pipe") == 0)
		CHECK(read(up[0], block, sizeof block) > 0);
	if (child && strcmp(how, "waitpid") == 0)
		waitpid(child, NULL, 0);
	CHECK(write(child ? down[1] : up[1], block, sizeof block) > 0);
}

static void share_mutexes(const char *how)
{
	int fd = open("shared.memory", O_CREAT | O_RDWR, 0600);
	CHECK(ftruncate(fd, 4096) == 0);
	pthread_mutex_t *mutexes = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	pthread_mutexattr_t shared;
	pthread_mutexattr_init(&shared);
	pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(&mutexes[0], &shared);
	pthread_mutex_init(&mutexes[1], &shared);
	pthread_mutex_lock(&mutexes[1]);
	if (fork_child() == 0) {
		pthread_mutex_lock(&mutexes[0]);
		if (strcmp(how, "shm") == 0)
			child_rests();
		child_is_set();
		_exit(strcmp(how, "shm-deadlock") == 0 && pthread_mutex_lock(&mutexes[1]));
	}
	if (strcmp(how, "shm-orphan") == 0)
		wait(NULL);
	ready();
	pthread_mutex_lock(&mutexes[0]);
}

// The peer accepts no connection, and so never answers.
FRAME static void query_database(void)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof address;
	int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0);
	CHECK(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
	CHECK(connect(client, (struct sockaddr *)&address, size) == 0);
	dprintf(STDOUT_FILENO, "port %d\n", ntohs(address.sin_port));
	ready();
	CHECK(read(client, block, sizeof block) > 0);
}

FRAME static void spawn_slowly(void)
{
	// NOLINTBEGIN(clang-analyzer-unix.Vfork): the fault itself
	announce("parent");
	if (vfork() == 0) {
		announce("child");
		ready();
		_exit((int)sleep(LIFETIME));
	}
	// NOLINTEND(clang-analyzer-unix.Vfork)
}

int main(int argc, char **argv)
{
	const char *how = argv[argc - 1];
	if (strstr(how, "pipe") || VARIANT("waitpid"))
		use_pipes(how);
	else if (strstr(how, "shm"))
		share_mutexes(how);
	else if (VARIANT("socket"))
		query_database();
	else if (VARIANT("vfork"))
		spawn_slowly();
	else
		wait_for_file(how);
	return 0;
}
