#include "render/report.h"

void show_heap(struct report *report)
{
	(void)report;
}

bool draw_heap(struct moment *moment, struct text *svg)
{
	(void)moment;
	(void)svg;
	return false;
}
