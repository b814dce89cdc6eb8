// The entry points for libFuzzer. FUZZ_TARGET names the target, and FUZZ_MATERIALS its directory.

#include "fuzz.h"

#include <stdlib.h>

static const struct target *target;

int LLVMFuzzerInitialize(void)
{
	target = target_start(getenv("FUZZ_TARGET"), getenv("FUZZ_MATERIALS"));
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	target->run(bytes, size);
	return 0;
}
