// The same waits in musl.
// compiler: musl-gcc
#include "ownerless.c" // NOLINT(bugprone-suspicious-include)
