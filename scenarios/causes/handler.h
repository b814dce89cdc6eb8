// A handler of an event loop, which is "asleep", "computing", or returns and leaves it "idle".
#pragma once

#include "../scenario.h"

static const char *kind;

FRAME static void handle(void)
{
	announce(strcmp(kind, "computing") == 0 ? "busy-loop" : "loop");
	ready();
	for (volatile unsigned long sum = 1; strcmp(kind, "computing") == 0;)
		for (int i = 0; i < 1000000000; i++)
			sum = sum * 31 + 7;
	if (strcmp(kind, "idle") != 0)
		sleep(LIFETIME);
	NO_TAIL_CALL();
}
