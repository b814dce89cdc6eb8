// Goroutines as threads. One that is on a kernel thread is left to that thread, which also has
// its registers, its system call and its use of the CPU.

#include "runtime/go/go.h"

#include <inttypes.h>
#include <stdio.h>

static void add_tag(struct inspection *inspection, struct strand *strand, const char *key,
                    const char *value)
{
	*PUSH(inspection->arena, strand->tags) = (struct runtime_tag){ key, value };
}

static void fill_strand(struct go_survey *survey, const struct goroutine *goroutine,
                        struct strand *strand)
{
	snprintf(survey->id, sizeof survey->id, "g%" PRIu64, goroutine->id);
	strand->stack = &goroutine->trace->stack;
	strand->doing = goroutine->doing;
	strand->awaits = goroutine->awaits;
	strand->has_moved = goroutine->has_moved;
	add_tag(survey->inspection, strand, "goroutine", survey->id + 1);
	const struct site *site = go_site(survey, &(struct stack_frame){ goroutine->creator });
	if (site && goroutine->id != 1)
		add_tag(survey->inspection, strand, "creator", site->places[0].function);
}

static bool read_thread(struct inspection *inspection, const struct task *task,
                        const struct stack *stack, struct strand *strand)
{
	(void)stack;
	struct go_survey *survey = inspection->state;
	const struct goroutine *goroutine = map_get_number(&survey->by_tid, (uint64_t)task->tid);
	if (goroutine)
		fill_strand(survey, goroutine, strand);
	return goroutine;
}

static bool next_thread(struct inspection *inspection, struct strand *strand)
{
	struct go_survey *survey = inspection->state;
	while (survey->next < survey->goroutines.count) {
		const struct goroutine *goroutine = &survey->goroutines.at[survey->next++];
		if (goroutine->task)
			continue;
		fill_strand(survey, goroutine, strand);
		strand->id = survey->id;
		return true;
	}
	return false;
}

const struct runtime go_runtime = {
	.lang = "go",
	.open = go_open,
	.glance = go_glance,
	.survey = go_survey,
	.read_thread = read_thread,
	.next_thread = next_thread,
};
