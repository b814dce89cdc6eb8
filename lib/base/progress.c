#include "base/progress.h"

#include "base/why.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { WORTH_SHOWING = 16 << 20 };

static int shown_percent = -1;

void show_progress(const char *doing, uint64_t done, uint64_t total)
{
	int percent = total < WORTH_SHOWING ? -1 : (int)(done * 100 / total);
	if (percent == shown_percent || !isatty(STDERR_FILENO))
		return;
	fprintf(stderr, "\r%s: %s, %d%% of %" PRIu64 " MiB\033[K", tool_name, doing, percent,
	        total >> 20);
	shown_percent = percent;
}

void end_progress(void)
{
	if (shown_percent >= 0)
		fputs("\r\033[K", stderr);
	shown_percent = -1;
}
