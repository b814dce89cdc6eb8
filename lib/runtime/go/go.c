#include "runtime/runtime.h"

static bool open_runtime(struct inspection *inspection)
{
	(void)inspection;
	return false;
}

const struct runtime go_runtime = { "go", open_runtime };
