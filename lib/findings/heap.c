#include "findings/analysis.h"

void find_heap_faults(struct analysis *analysis)
{
	(void)analysis;
}
