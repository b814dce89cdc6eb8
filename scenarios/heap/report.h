// Writes malloc's own figures to the files mallinfo and malloc_info, without changing them.
#pragma once

#include "../scenario.h"

#include <malloc.h>
#include <signal.h>

static inline void report(void)
{
	static FILE *totals, *details;
	static char buffers[2][BUFSIZ];
	if (!totals) {
		totals = fopen("mallinfo", "w");
		details = fopen("malloc_info", "w");
		CHECK(totals && details);
		setvbuf(totals, buffers[0], _IOFBF, BUFSIZ);
		setvbuf(details, buffers[1], _IOFBF, BUFSIZ);
	}
	rewind(totals);
	rewind(details);
	malloc_info(0, details);
#if __GLIBC_PREREQ(2, 33)
	struct mallinfo2 info = mallinfo2();
#else
	struct mallinfo info = mallinfo();
#endif
	fprintf(totals, "size %zu used %zu free %zu fast %zu mmapped %zu mmaps %zu\n",
	        (size_t)info.arena, (size_t)info.uordblks, (size_t)info.fordblks,
	        (size_t)info.fsmblks, (size_t)info.hblkhd, (size_t)info.hblks);
	fflush(NULL);
	CHECK(ftruncate(fileno(details), ftell(details)) == 0);
}
