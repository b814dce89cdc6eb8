#include "findings/analysis.h"

void find_gil_contention(struct analysis *analysis)
{
	(void)analysis;
}
