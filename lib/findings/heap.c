// heap-growth, arena-bloat and heap-fragmented; and the verdict on a stream that has only heaps.

#include "findings/heap.h"

enum { MIB = 1 << 20, LEAST_WASTE = 8 * MIB, LEAST_BLOAT = 16 * MIB, LEAST_ARENAS = 3, MOST_GAINS = 3 };

const char *heap_words(struct moment *moment, const struct heap_facts *facts)
{
	return moment->processes.count > 1 ? say(moment, "The heap of process %s", facts->pid) : "The heap";
}

// A longer series needs less, since chance seldom rises so steadily.
static bool is_growing(const struct heap_trend *trend)
{
	const struct heap_sample *at = trend->samples.at;
	size_t steps = trend->samples.count - 1, falls = 0, rises = 0;
	if (!steps || at[steps].used < at[0].used + MIB || at[steps].seconds < 0)
		return false;
	double first = (double)at[0].used, growth = (double)at[steps].used - first;
	for (size_t i = 0; i < steps; i++) {
		double step = (double)at[i + 1].used - (double)at[i].used;
		falls += step < -growth / 20;
		rises += step > 0;
	}
	bool goes_on = (double)at[steps].used - (double)at[steps * 2 / 3].used >= growth / 10;
	bool began_early = steps == 1 || (double)at[(steps * 2 + 1) / 3].used - first >= growth / 10;
	bool is_large = growth >= first / (steps == 1 ? 4 : 10);
	bool is_relentless = steps >= 7 && rises * 10 >= steps * 9;
	return goes_on && began_early && falls * 5 <= steps && (is_large || is_relentless);
}

static void add_gains(struct analysis *analysis, struct finding *finding, const gain_list *gains,
                      uint64_t growth)
{
	struct moment *moment = analysis->moment;
	for (size_t i = 0; i < MIN(gains->count, MOST_GAINS) && gains->at[i].bytes >= growth / 20; i++) {
		const struct record *record = gains->at[i].record;
		add_evidence(analysis, finding, "Growth in %s: %s. There are now %s, such as the one at %s.",
		             census_words(moment, record), bytes_words(moment, gains->at[i].bytes),
		             or_else(record->field[TYPE_COUNT], "some"),
		             address_words(moment, record_tag_number(record, "example", 0)));
	}
}

static void find_heap_growth(struct analysis *analysis, const struct heap_facts *facts)
{
	struct moment *moment = analysis->moment;
	const struct heap_trend *trend = facts->trend;
	if (!trend || !is_growing(trend))
		return;
	const struct heap_sample *first = trend->samples.at, *last = first + trend->samples.count - 1;
	uint64_t growth = last->used - first->used;
	gain_list types = heap_gains(moment, &facts->types, &trend->types);
	gain_list sizes = heap_gains(moment, &facts->sizes, &trend->sizes);
	const struct heap_gain *most = types.count && types.at[0].bytes > growth / 2   ? types.at
	                               : sizes.count && sizes.at[0].bytes > growth / 2 ? sizes.at
	                                                                               : NULL;
	struct finding *finding = add_finding(analysis, "heap-growth", WARNING, TIER_SYMPTOM, NULL);
	finding->summary = say(moment, "%s grows: the memory in use went from %s to %s%s%s.",
	                       heap_words(moment, facts), bytes_words(moment, first->used),
	                       bytes_words(moment, last->used), most ? ", mostly in " : "",
	                       most ? census_words(moment, most->record) : "");
	if (last->seconds >= 0.001)
		finding->impact = say(moment, "That is %s a second, over %zu samples in %s.",
		                      bytes_words(moment, (uint64_t)MIN((double)growth / last->seconds, 1e18)),
		                      trend->samples.count, seconds_words(moment, last->seconds));
	add_gains(analysis, finding, &types, growth);
	add_gains(analysis, finding, &sizes, growth);
	add_evidence(analysis, finding, "A process that is starting up, or filling a cache, looks the same.");
	add_advice(analysis, finding,
	           "Find who allocates and keeps those blocks: it is a leak, or a cache or a queue "
	           "without a bound. heaptrack or LeakSanitizer gives the call stacks.");
	add_advice(analysis, finding,
	           "malloc_trim and MALLOC_ARENA_MAX will not help, since this memory is not free.");
}

// Free memory that the system has not had back.
static uint64_t kept_free(const struct record *record, size_t column)
{
	uint64_t free = record_number(record, column);
	return free - MIN(free, record_tag_number(record, "returned", 0));
}

// Waste in malloc's heap is no cause if the process has far more memory elsewhere.
static bool matters(const struct heap_facts *facts, uint64_t waste)
{
	uint64_t whole = record_number(facts->heap, HEAP_USED) + kept_free(facts->heap, HEAP_FREE);
	EACH (record, facts->footprint)
		if (same((*record)->field[FOOTPRINT_KIND], "anonymous"))
			whole += record_number(*record, FOOTPRINT_RESIDENT);
	return waste >= whole / 4;
}

static void advise_trim(struct analysis *analysis, struct finding *finding, const struct heap_facts *facts)
{
	uint64_t releasable = heap_figure(facts, "releasable");
	if (releasable >= MAX(heap_figure(facts, "stranded") / 5, MIB))
		add_advice(analysis, finding,
		           "Have the program call malloc_trim(0) after its peaks: that would now give back about %s.",
		           bytes_words(analysis->moment, releasable));
}

// With one arena, the most that any has free would still be free. The rest is the price of many.
static void find_bloat(struct analysis *analysis, const struct heap_facts *facts)
{
	struct moment *moment = analysis->moment;
	uint64_t free = kept_free(facts->heap, HEAP_FREE), most = 0, bloated = 0;
	EACH (arena, facts->arenas) {
		most = MAX(most, kept_free(*arena, ARENA_FREE));
		bloated += kept_free(*arena, ARENA_FREE) >= MIB;
	}
	uint64_t excess = free - MIN(most, free), used = record_number(facts->heap, HEAP_USED);
	if (bloated < LEAST_ARENAS || excess < LEAST_BLOAT || excess < used / 2 || !matters(facts, excess))
		return;
	struct finding *finding = add_finding(analysis, "arena-bloat", WARNING, TIER_SYMPTOM, NULL);
	finding->summary = say(moment, "%s has %s free in %zu arenas, which do not share it, and only %s in use.",
	                       heap_words(moment, facts), bytes_words(moment, free), facts->arenas.count,
	                       bytes_words(moment, used));
	finding->impact = say(moment, "Each arena stays as large as its threads once made it: %" PRIu64
	                      " have over 1 MiB free, and the worst has %s.", bloated, bytes_words(moment, most));
	add_advice(analysis, finding,
	           "Start it with MALLOC_ARENA_MAX=2 in its environment, and watch for more contention in malloc.");
	advise_trim(analysis, finding, facts);
}

static void find_fragmentation(struct analysis *analysis, const struct heap_facts *facts)
{
	struct moment *moment = analysis->moment;
	uint64_t stranded = heap_figure(facts, "stranded"), pinned = heap_figure(facts, "pinned");
	uint64_t used = record_number(facts->heap, HEAP_USED);
	used -= MIN(used, heap_figure(facts, "mmapped"));
	if (stranded < LEAST_WASTE || stranded < used / 3 * 2 || !matters(facts, stranded))
		return;
	struct finding *finding = add_finding(analysis, "heap-fragmented", WARNING, TIER_SYMPTOM, NULL);
	finding->summary = say(moment, "%s is %" PRIu64 "%% fragmented: %s that is free is stranded among %s in use.",
	                       heap_words(moment, facts), heap_figure(facts, "fragmentation"),
	                       bytes_words(moment, stranded), bytes_words(moment, used));
	finding->impact = say(moment, "That memory has not leaked: malloc can use it again, in pieces of up to %s.",
	                      bytes_words(moment, heap_figure(facts, "largest")));
	if (pinned >= stranded / 20)
		add_evidence(analysis, finding, "%s of pages are pinned by only %s of chunks in use.",
		             bytes_words(moment, pinned), bytes_words(moment, heap_figure(facts, "pinning")));
	advise_trim(analysis, finding, facts);
	add_advice(analysis, finding,
	           "%seep blocks that live long apart from those that do not, in a pool of their own, or "
	           "try an allocator with size classes, such as jemalloc.",
	           finding->advice.count ? "K" : "malloc_trim cannot help, since few pages are wholly free. K");
}

static void sum_up(struct analysis *analysis, const struct heap_facts *facts)
{
	struct moment *moment = analysis->moment;
	if (!heap_is_whole(facts) || facts->damage.count) {
		struct finding *finding = add_finding(analysis, "inconclusive", INFO, TIER_CAUSE, NULL);
		finding->summary = say(moment, "%s could not be read%s.", heap_words(moment, facts),
		                       heap_has_figures(facts) ? " in full" : ", so there is only a summary by mapping");
		add_advice(analysis, finding, "The warnings say why.");
		return;
	}
	bool has_trend = facts->trend && facts->trend->samples.count > 1;
	struct finding *finding = add_finding(analysis, "heap-sound", INFO, TIER_CAUSE, NULL);
	finding->summary = say(moment, "%s has %s in use and %s free, and shows no %s.", heap_words(moment, facts),
	                       bytes_words(moment, record_number(facts->heap, HEAP_USED)),
	                       bytes_words(moment, record_number(facts->heap, HEAP_FREE)),
	                       has_trend ? "damage, waste or steady growth" : "damage or waste");
	if (heap_figure(facts, "returned") >= MIB)
		finding->impact = say(moment, "Of what is free, %s takes no memory.", bytes_words(moment, heap_figure(facts, "returned")));
	add_advice(analysis, finding,
	           has_trend ? "A slow leak may need a longer series."
	                     : "One look cannot tell a leak from honest use: take a series, with ap-heap "
	                       "-p PID -n 10 -i 60000, or compare two with ap-diff.");
}

bool has_only_heaps(struct moment *moment)
{
	return !moment->threads.count && heaps_of(moment).count;
}

void find_heap_faults(struct analysis *analysis)
{
	heap_list heaps = heaps_of(analysis->moment);
	size_t before = analysis->findings.count;
	EACH (facts, heaps) {
		if (find_heap_damage(analysis, *facts) || !heap_has_figures(*facts))
			continue;
		find_heap_growth(analysis, *facts);
		find_bloat(analysis, *facts);
		find_fragmentation(analysis, *facts);
	}
	if (analysis->moment->threads.count || analysis->findings.count > before)
		return;
	EACH (facts, heaps)
		sum_up(analysis, *facts);
}
