// The same locks in musl, where a plain mutex and a rwlock record no owner.
// compiler: musl-gcc
#include "owned.c" // NOLINT(bugprone-suspicious-include)
