#include "render/report.h"

void show_time(struct report *report)
{
	(void)report;
}
