#include "latency/stamp.h"

#include <ctype.h>
#include <time.h>

enum { SHORTEST = 19 };

// In a shape, 9 is a digit and * is anything.
static const struct {
	const char *shape, *format;
} spellings[] = {
	{ "9999-99-99T99:99:99", "%Y-%m-%dT%T" },
	{ "9999-99-99 99:99:99", "%Y-%m-%d %T" },
	{ "9999/99/99 99:99:99", "%Y/%m/%d %T" },
	{ "99/***/9999:99:99:99", "%d/%b/%Y:%T" },
};
static const char *const zones[] = {
	"Z", "+99:99", "-99:99", "+9999", "-9999", " +9999", " -9999"
};

// Its length if the text begins with it, or else 0.
static size_t fits(const char *shape, const char *at, const char *end)
{
	size_t i = 0;
	for (; shape[i]; i++)
		if (at + i == end || (shape[i] == '9' ? !isdigit((unsigned char)at[i])
		                                      : shape[i] != '*' && shape[i] != at[i]))
			return 0;
	return i;
}

static void read_fraction_and_zone(struct stamp *stamp, const char *end)
{
	const char *at = stamp->text.end;
	if (fits(".9", at, end) || fits(",9", at, end)) {
		for (at++; fits("9", at, end); at++) {
			stamp->precision /= 10;
			stamp->microseconds += (*at - '0') * stamp->precision;
		}
	}
	size_t zone = 0;
	for (size_t i = 0; i < COUNT(zones) && !zone; i++)
		zone = fits(zones[i], at, end);
	stamp->text.end = at + zone;
}

static bool read_stamp(const char *at, const char *end, struct stamp *stamp)
{
	for (size_t i = 0; i < COUNT(spellings); i++) {
		size_t length = fits(spellings[i].shape, at, end);
		if (!length)
			continue;
		char copy[32] = "";
		struct tm time = { 0 };
		if (!strptime(memcpy(copy, at, length), spellings[i].format, &time))
			return false;
		*stamp = (struct stamp){ { at, at + length }, timegm(&time) * SECOND, SECOND };
		read_fraction_and_zone(stamp, end);
		return true;
	}
	return false;
}

bool find_stamp(struct span line, struct stamp *stamp)
{
	for (const char *at = line.start; line.end - at >= SHORTEST; at++)
		if (at[SHORTEST - 3] == ':' || at[SHORTEST - 2] == ':')
			if (read_stamp(at, line.end, stamp))
				return true;
	return false;
}
