// Stacks of every shape. The argument picks one, which comes to rest or crashes.
#include "../../scenarios/scenario.h"

#include <alloca.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

typedef void action(void);

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, spare = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static action *volatile nowhere;
static volatile int sink;
static const char *argument;
static int silent[2];

FRAME static void rest(void)
{
	ready();
	sleep(LIFETIME);
	_exit(sink);
}

static action *volatile resting = rest; // hides that it never returns

FRAME static void inner(action *last)
{
	last(); // line: inner
	sink++;
}

__attribute__((always_inline)) static inline void middle(action *last)
{
	inner(last); // line: middle
	sink += 2;
}

FRAME static void outer(action *last)
{
	middle(last); // line: outer
	sink += 3;
}

FRAME static void in_mutex(void)
{
	announce("mutex");
	sink = pthread_mutex_lock(&held);
}

FRAME static void in_condvar(void)
{
	pthread_mutex_lock(&spare);
	announce("condvar");
	sink = pthread_cond_wait(&never, &spare);
}

FRAME static void in_semaphore(void)
{
	sem_t empty;
	sem_init(&empty, 0, 0);
	announce("semaphore");
	sink = sem_wait(&empty);
}

FRAME static void in_stdio(void)
{
	char line[80];
	FILE *stream = fdopen(silent[0], "r");
	announce("stdio");
	sink = !fgets(line, sizeof line, stream);
}

FRAME static void in_poll(void)
{
	announce("poll");
	sink = poll(&(struct pollfd){ silent[0], POLLIN }, 1, -1);
}

FRAME static void in_alloca(void)
{
	char *buffer = alloca(100 + (size_t)getpid() % 64);
	announce("alloca");
	sink = (int)read(silent[0], buffer, 1);
}

FRAME static int compare(const void *a, const void *b)
{
	announce("callback");
	return pause() + (a < b);
}

FRAME static void in_callback(void)
{
	int numbers[] = { 3, 1, 2 };
	qsort(numbers, 3, sizeof *numbers, compare);
	sink = numbers[0];
}

FRAME static void *worker(void *last)
{
	outer((action *)last);
	return (void *)&sink;
}

FRAME static void threads(void)
{
	action *const waits[] = { in_mutex, in_condvar, in_semaphore, in_stdio,
		                  in_poll,  in_alloca,  in_callback };
	CHECK(pipe(silent) == 0);
	pthread_mutex_lock(&held);
	for (size_t i = 0; i < sizeof waits / sizeof *waits; i++)
		start(worker, (void *)waits[i]);
	resting();
	sink++;
}

FRAME static void handler(int number)
{
	if (number == SIGUSR1)
		raise(SIGUSR2);
	else
		resting();
	sink++;
}

FRAME static void signals(void)
{
	static char room[1 << 17];
	struct sigaction how = { .sa_handler = handler, .sa_flags = argument ? SA_ONSTACK : 0 };
	CHECK(sigaltstack(&(stack_t){ .ss_sp = room, .ss_size = sizeof room }, NULL) == 0);
	sigaction(SIGUSR1, &how, NULL);
	sigaction(SIGUSR2, &how, NULL);
	sink = raise(SIGUSR1);
}

FRAME static void vdso(void)
{
	sink = clock_gettime(CLOCK_MONOTONIC_COARSE, (struct timespec *)8);
}

FRAME static void null_call(void)
{
	nowhere();
	sink++;
}

FRAME static void excursion(void)
{
	pid_t (*volatile indirect)(void) = getpid;
	sink = indirect();
}

// Code that calls its arguments, and a line for it in the perf map that the second argument names.
FRAME static void run_generated(const char *code, size_t size)
{
	char *page = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
	                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	FILE *map = fopen(argument, "w");
	CHECK(page != MAP_FAILED && map);
	memcpy(page, code, size);
	fprintf(map, "%lx 40 stale\n%lx %zx JS:*hot app.js:7\n", (long)page, (long)page, size);
	fclose(map);
	((void (*)(action *, action *))page)(rest, excursion);
	sink++;
}

FRAME static void jit(void)
{
	run_generated("\x55\x48\x89\xe5\xff\xd7\x5d\xc3", 8); // push rbp; mov rbp, rsp; call rdi
	sink++;
}

FRAME static void frameless_jit(void)
{
	run_generated("\x55\x31\xed\xff\xd7\x5d\xc3", 7); // push rbp; xor ebp, ebp; call rdi
	sink++;
}

// push rdi; xor ebp, ebp; call rsi; mov rdi, [rsp]; sub rsp, 64; call rdi
FRAME static void untidy_jit(void)
{
	run_generated("\x57\x31\xed\xff\xd6\x48\x8b\x3c\x24\x48\x83\xec\x40\xff\xd7\xcc", 16);
	sink++;
}

FRAME static void pong(long depth);

FRAME static void ping(long depth)
{
	depth ? pong(depth - 1) : resting();
	sink++;
}

FRAME static void pong(long depth)
{
	depth ? ping(depth - 1) : resting();
	sink += 2;
}

FRAME static void recursion(void)
{
	ping(atol(argument) - 1);
	sink++;
}

FRAME static void in_coroutine(void)
{
	resting();
	sink++;
}

FRAME static void coroutine(void)
{
#ifdef __GLIBC__
	static char room[1 << 16];
	ucontext_t here, there;
	getcontext(&there);
	there.uc_stack = (stack_t){ .ss_sp = room, .ss_size = sizeof room };
	there.uc_link = &here;
	makecontext(&there, in_coroutine, 0);
	sink = swapcontext(&here, &there);
#else
	in_coroutine();
#endif
}

// These two need frame pointers.
FRAME static void loop(void)
{
	void *volatile *record = __builtin_frame_address(0);
	record[0] = (void *)record;
	resting();
	sink++;
}

FRAME static void smash(void)
{
	volatile uintptr_t *record = __builtin_frame_address(0);
	record[0] = record[1] = 0x4141414141414141;
	resting();
	sink++;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		action *run;
	} shapes[] = {
		{ "plain", rest },
		{ "threads", threads },
		{ "signals", signals },
		{ "vdso", vdso },
		{ "null-call", null_call },
		{ "jit", jit },
		{ "frameless-jit", frameless_jit },
		{ "untidy-jit", untidy_jit },
		{ "recursion", recursion },
		{ "coroutine", coroutine },
		{ "loop", loop },
		{ "smash", smash },
	};
	argument = argc > 2 ? argv[2] : NULL;
	for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
		if (VARIANT(shapes[i].name))
			outer(shapes[i].run);
	return 2;
}
