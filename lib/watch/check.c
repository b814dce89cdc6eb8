// --check: tries the options on a log as it stands.

#include "watch/watch.h"

#include "base/lines.h"
#include "latency/describe.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static void read_whole_log(struct meter *meter, const char *path)
{
	CLEANUP(close_fd) int fd = same(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY);
	struct partial_line partial = { 0 };
	char block[64 << 10];
	ssize_t got = -1;
	while (fd >= 0 && (got = TEMP_FAILURE_RETRY(read(fd, block, sizeof block))) > 0)
		meter_feed(meter, &partial, block, (size_t)got, 0);
	if (got < 0)
		cli_die("%s: %s", operand_name(path), strerror(errno));
	meter_feed(meter, &partial, "\n", 1, 0);
	text_free(&partial.text);
}

static void print_figures(struct arena *arena, const struct meter *meter, bool has_threshold)
{
	static const uint64_t percentiles[] = { 500000, 900000, 990000, 999000 };
	const struct window *window = &meter->window;
	for (size_t i = 0; i < COUNT(percentiles); i++)
		printf("%-8s %s\n", percentile_words(arena, percentiles[i]),
		       duration_words(arena, window_percentile(window, percentiles[i])));
	printf("max      %s\n", duration_words(arena, window_percentile(window, ALL_REQUESTS)));
	if (has_threshold)
		printf("slow     %" PRIu64 ", so %s is %s %s\n", meter->slow,
		       percentile_words(arena, window->percentile),
		       window_is_over(window) ? "over" : "within",
		       duration_words(arena, window->threshold_us));
}

int check_log_format(struct settings *settings)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct meter *meter = &settings->meter;
	const char *name = operand_name(settings->given->log);
	read_whole_log(meter, settings->given->log);
	printf("lines    %" PRIu64 "\nmatched  %" PRIu64 "\n", meter->lines + meter->too_long,
	       meter->matches);
	if (meter->matches)
		print_figures(&arena, meter, settings->given->latency);
	fflush(stdout);
	for (enum reading kind = READ_NOTHING; kind < READ_DURATION; kind++)
		if (meter->misses[kind].count)
			complain("skipped %" PRIu64 " %s: %s", meter->misses[kind].count,
			         plural(meter->misses[kind].count, "line", "lines"),
			         miss_words(&arena, meter, kind));
	if (meter->too_long)
		complain("skipped %" PRIu64 " longer than %d KiB", meter->too_long,
		         LONGEST_LOG_LINE >> 10);
	if (!meter->matches)
		complain("no line of %s matches", name);
	return meter->matches ? 0 : EXIT_TEST;
}
