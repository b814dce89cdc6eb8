// Which system calls wait on a word of memory. What the word belongs to is for the filters to say.
#pragma once

#include "arch/arch.h"

enum { WORD_REACH = 64 }; // filters get this many bytes on either side of such a word

enum futex_use {
	FUTEX_UNUSED,
	FUTEX_AS_EVENT, // it waits while the word is zero, as on a semaphore
	FUTEX_AS_LOCK,  // on any other value, which may be a lock's
};

enum futex_use futex_use_of(const struct arch *arch, const struct system_call *call);
