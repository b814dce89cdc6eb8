// Go's locks record no holder. But a goroutine that is going to release a lock, without taking it
// first, must have it now: it owes a release.
#pragma once

#include "runtime/go/go.h"

// A lock is taken and released by changing one word: its first, or an RWMutex's count of readers.
// A file's lock for writing goes by its semaphore.
enum { RWMUTEX_READERS = 16, FILE_WRITERS = 12 };

enum { MOST_TAKEN = 6, UNKNOWN_WORD = 0 };

struct words {
	uint64_t at[MOST_TAKEN];
	size_t count;
};

struct auditor {
	struct go_survey *survey;
	size_t steps;      // instructions followed, for all goroutines
	struct words owed; // by the latest goroutine, among the words of contended locks
	bool may_release;  // another goroutine with these frames might owe something
	struct walk *walk;
};

// The word is that of the lock which the goroutine waits for, if it does.
void audit_goroutine(struct auditor *auditor, const struct goroutine *goroutine, uint64_t word);
