#include "render/report.h"

void show_changes(struct report *report)
{
	(void)report;
}
