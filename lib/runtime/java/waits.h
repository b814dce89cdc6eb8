// What a Java thread waits for, as a strand's doing word, with the lock's name and owner.
#pragma once

#include "runtime/java/frames.h"

void read_java_wait(struct inspection *inspection, const struct java_thread *thread,
                    const struct java_stack *stack, struct strand *strand);
