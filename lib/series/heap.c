#include "series/series.h"

void note_heap(struct series *series, struct moment *moment)
{
	(void)series;
	(void)moment;
}
