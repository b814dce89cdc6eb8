#include "runtime/runtime.h"

static bool open_runtime(struct inspection *inspection)
{
	(void)inspection;
	return false;
}

const struct runtime java_runtime = { "java", open_runtime };
