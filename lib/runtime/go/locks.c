// Which lock a goroutine waits for, and who has it.

#include "runtime/go/debts.h"

#include <inttypes.h>

enum { LOCKING_REACH = 8, MOST_STEPS_IN_ALL = 1 << 21 };

// Up to Go 1.19 the runtime calls all of these "semacquire".
enum { FOR_MUTEX, FOR_READERS, FOR_WRITER, FOR_FILE };
static const struct locking lockings[] = {
	[FOR_MUTEX] = { "*sync.(*Mutex).lockSlow", "sync.Mutex.Lock", 4 },
	[FOR_READERS] = { "sync.(*RWMutex).Lock", "sync.RWMutex.Lock", 8, 0, true },
	[FOR_WRITER] = { "sync.(*RWMutex).RLock", "sync.RWMutex.RLock", 12, RWMUTEX_READERS, true },
	[FOR_FILE] = { "internal/poll.(*FD).Write*", "poll.FD.Write", FILE_WRITERS, FILE_WRITERS },
};

// Writers queue for the mutex with which an RWMutex begins.
static const struct locking for_other_writers = { NULL, "sync.RWMutex.Lock", 4, 0, true };

struct rwmutex {
	uint32_t state, semaphore, writer_semaphore, reader_semaphore;
	int32_t readers, departing;
};

typedef LIST(const struct goroutine *) goroutine_list;

struct go_lock {
	uint64_t address;
	struct rwmutex memory; // of a Mutex, only the first two words
	bool is_read, is_rwlock, is_read_held;
	goroutine_list writers, readers; // who owes a release
};

static const struct locking *locking_in(const char *function, const struct locking *inner)
{
	for (size_t i = 0; function && i < COUNT(lockings); i++) {
		if (!glob_match(lockings[i].function, function))
			continue;
		if (!inner)
			return &lockings[i];
		if (inner == &lockings[FOR_MUTEX] && i == FOR_READERS)
			return &for_other_writers;
	}
	return inner;
}

// runtime.semacquire1 needs its first argument after it wakes, and keeps it in its caller's frame.
void find_locking(const struct go_survey *survey, struct trace *trace)
{
	const struct stack *stack = &trace->stack;
	bool is_in_semaphore = false;
	for (size_t i = 0; i + 1 < MIN(stack->frames.count, LOCKING_REACH); i++) {
		const struct site *site = go_site(survey, &stack->frames.at[i]);
		for (size_t place = 0; site && place < site->count; place++) {
			const char *function = site->places[place].function;
			if (is_in_semaphore)
				trace->locking = locking_in(function, trace->locking);
			if (same(function, "runtime.semacquire1")) {
				is_in_semaphore = true;
				trace->semaphore_at = stack->frames.at[i + 1].sp;
			} else if (is_in_semaphore && !starts_with(function, "sync.") &&
			           !starts_with(function, "internal/")) {
				return;
			}
		}
	}
}

static struct go_lock *lock_at(struct go_survey *survey, uint64_t address,
                               const struct locking *locking)
{
	struct inspection *inspection = survey->inspection;
	struct arena *arena = inspection->arena;
	uint64_t first_word = address + (locking->is_rwlock ? 0 : locking->word);
	struct go_lock *lock = map_get_number(&survey->lock_by_word, first_word);
	if (!lock) {
		lock = *PUSH(arena, survey->locks) = NEW(arena, struct go_lock);
		*map_slot_number(arena, &survey->lock_by_word, first_word) = lock;
		lock->address = address;
		lock->is_read =
			space_read(inspection->space, address, &lock->memory, sizeof lock->memory);
	}
	if (locking->is_rwlock && !lock->is_rwlock)
		*map_slot_number(arena, &survey->lock_by_word, address + RWMUTEX_READERS) = lock;
	lock->is_rwlock |= locking->is_rwlock;
	return lock;
}

// Whether the lock's memory shows that somebody waits in this way.
static bool is_awaited(const struct go_lock *lock, const struct locking *locking)
{
	enum { WAITER_SHIFT = 3 };
	if (locking == &lockings[FOR_FILE])
		return true;
	if (locking == &lockings[FOR_READERS])
		return lock->memory.departing > 0;
	if (locking == &lockings[FOR_WRITER])
		return lock->memory.readers < 0;
	return lock->memory.state >> WAITER_SHIFT;
}

void note_lock_wait(struct go_survey *survey, struct goroutine *goroutine)
{
	const struct trace *trace = goroutine->trace;
	uint64_t semaphore;
	goroutine->doing = trace->locking->doing;
	if (!snapshot_word(survey->inspection->space->snapshot,
	                   goroutine->base + trace->semaphore_at, &semaphore) ||
	    semaphore < PAGE || semaphore % 4)
		return;
	goroutine->awaits = semaphore - trace->locking->semaphore;
	struct go_lock *lock = goroutine->lock = lock_at(survey, goroutine->awaits, trace->locking);
	goroutine->has_moved = lock->is_read && !is_awaited(lock, trace->locking);
	lock->is_read_held |= trace->locking == &lockings[FOR_READERS] && !goroutine->has_moved;
}

static void audit(struct auditor *auditor, const struct goroutine *goroutine)
{
	struct go_survey *survey = auditor->survey;
	struct trace *trace = goroutine->trace;
	if (goroutine->has_moved || (trace->is_inert && !goroutine->defers))
		return;
	audit_goroutine(auditor, goroutine,
	                goroutine->lock ? goroutine->awaits + trace->locking->word : UNKNOWN_WORD);
	trace->is_inert = !auditor->may_release;
	for (size_t i = 0; i < auditor->owed.count; i++) {
		struct go_lock *lock = map_get_number(&survey->lock_by_word, auditor->owed.at[i]);
		goroutine_list *list = auditor->owed.at[i] == lock->address + RWMUTEX_READERS
		                               ? &lock->readers
		                               : &lock->writers;
		*PUSH(survey->inspection->arena, *list) = goroutine;
	}
}

// A holder is seldom one of a crowd, so if there are too many to audit, the crowds are left out.
static int rarest_first(const void *a, const void *b)
{
	const struct goroutine *x = *(struct goroutine *const *)a,
			       *y = *(struct goroutine *const *)b;
	int order = ORDER(x->trace->users, y->trace->users);
	return order ? order : ORDER(x->id, y->id);
}

// More debtors than the lock can have holders show that some only seem to owe it.
static void name_holders(struct inspection *inspection, const struct go_lock *lock)
{
	const goroutine_list *holders = lock->is_read_held ? &lock->readers : &lock->writers;
	if (!lock->is_read ||
	    holders->count > (lock->is_read_held ? (size_t)lock->memory.departing : 1))
		return;
	EACH (holder, *holders)
		*PUSH(inspection->arena, inspection->owners) = (struct runtime_owner){
			lock->address, (*holder)->task ? (*holder)->task->tid : 0,
			arena_format(inspection->arena, "g%" PRIu64, (*holder)->id),
			lock->is_read_held ? "read"
			: lock->is_rwlock  ? "write"
					   : "lock",
			true
		};
}

void infer_go_holders(struct go_survey *survey)
{
	if (!survey->locks.count)
		return;
	struct auditor auditor = { survey };
	goroutine_list order = { 0 };
	EACH (goroutine, survey->goroutines)
		*PUSH(survey->inspection->arena, order) = goroutine;
	SORT(order, rarest_first);
	for (size_t i = 0; i < order.count && auditor.steps < MOST_STEPS_IN_ALL; i++)
		audit(&auditor, order.at[i]);
	EACH (lock, survey->locks)
		name_holders(survey->inspection, *lock);
}
