// Dies with known values on its stack. The argument chooses how it gets there.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define KEEP(variable) __asm__ volatile("" : : "r"(&(variable)) : "memory")

#ifdef SCRIPT_SECTION // asks gdb to run two scripts: one in a file, and one that is right here
__asm__(".pushsection .debug_gdb_scripts, \"MS\", @progbits, 1\n"
        ".byte 1\n.asciz \"named.py\"\n"
        ".byte 4\n.ascii \"inline\\n\"\n.asciz \"open('" SCRIPT_SECTION "', 'w')\\n\"\n"
        ".popsection");
#endif

struct order {
	int id;
	const char *item;
};

static int *volatile nowhere;

FRAME static int store(int amount)
{
	*nowhere = amount;
	return amount;
}

FRAME static int jump(int amount)
{
	return store(amount + 1); // a tail call: only gdb shows this frame, once optimised
}

static inline __attribute__((always_inline)) int wrap(int amount)
{
	int wrapped = amount * 2;
	KEEP(wrapped);
	int result = jump(wrapped);
	KEEP(wrapped);
	return result;
}

FRAME static int descend(int level)
{
	int square = level * level;
	KEEP(square);
	int result = level ? descend(level - 1) : wrap(21);
	KEEP(square);
	return result;
}

FRAME static int hoard(const char *note)
{
	struct order order = { 7, "tea" };
	int numbers[1000];
	char huge[100000];
	char *hidden = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	*hidden = 'x';
	madvise(hidden, 4096, MADV_DONTDUMP);
	for (int i = 0; i < 1000; i++)
		numbers[i] = i * 1000;
	KEEP(order);
	KEEP(numbers);
	KEEP(huge);
	return store(*note) + 1;
}

static void give_up(int number)
{
	KEEP(number);
	abort();
}

int main(int argc, char **argv)
{
	const char *how = argc > 1 ? argv[1] : "";
	if (strcmp(how, "handled") == 0)
		signal(SIGSEGV, give_up);
	if (strcmp(how, "hoard") == 0)
		return hoard("tab\t\"quote\"\nend\n\033[2J");
	return descend(strcmp(how, "deep") == 0 ? 5000 : 3) + 1;
}
