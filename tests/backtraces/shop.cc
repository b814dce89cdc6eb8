// Prints its own stack in both of glibc's ways, from inside an inlined function.
#include <cstdio>
#include <execinfo.h>

static void *frames[32];

static inline __attribute__((always_inline)) int trace()
{
	return backtrace(frames, 32);
}

static __attribute__((noinline)) void report(bool is_direct)
{
	int count = trace();
	if (is_direct)
		backtrace_symbols_fd(frames, count, 1);
	for (int i = 0; i < count && !is_direct; i++)
		printf("12:00:%02d [error] %s\n", i, backtrace_symbols(frames, count)[i]);
}

namespace shop
{
void pay(int way)
{
	report(way == 1);
}
} // namespace shop

int main(int argc, char **)
{
	shop::pay(argc);
}
