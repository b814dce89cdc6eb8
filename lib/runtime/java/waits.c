// A capture copies a thread's stack first, and may read the JVM's record of the thread a little
// later. So the stack says which kind of wait it is, and the record must agree.

#include "runtime/java/waits.h"

#include "runtime/java/locks.h"
#include "runtime/java/objects.h"
#include "runtime/java/threads.h"

#include <inttypes.h>

struct waiter {
	struct inspection *inspection;
	struct jvm *jvm;
	const struct java_thread *thread;
	const struct java_stack *stack;
	struct strand *strand;
};

// Locks of one class are numbered, from the second.
static void add_name(struct waiter *waiter, const struct java_lock *lock)
{
	struct jvm *jvm = waiter->jvm;
	const char *name = java_lock_name(jvm, lock, waiter->stack);
	if (!name)
		return;
	void **slot = map_slot_string(jvm->arena, &jvm->lock_names, name);
	size_t *uses = *slot = *slot ? *slot : NEW(jvm->arena, size_t);
	if (++*uses > 1)
		name = arena_format(jvm->arena, "%s#%zu", name, *uses);
	*PUSH(jvm->arena, waiter->inspection->names) = (struct runtime_name){ lock->address, name };
}

static void add_owner(struct waiter *waiter, const struct java_lock *lock)
{
	struct jvm *jvm = waiter->jvm;
	struct runtime_owner owner = { lock->address, lock->owner ? lock->owner->tid : 0,
		                       .how = lock->how };
	if (!lock->owner && java_thread_status(jvm, lock->owner_object) == TERMINATED) {
		const char *name = java_thread_name(jvm, lock->owner_object);
		owner.how = "exited";
		owner.id = name && !strpbrk(name, " \t\n")
		                   ? name
		                   : arena_format(jvm->arena, "t%" PRIu64,
		                                  number_field(jvm, lock->owner_object, "tid", 8));
	}
	if (owner.tid || owner.id)
		*PUSH(jvm->arena, waiter->inspection->owners) = owner;
}

static void await_lock(struct waiter *waiter, const char *doing, const struct java_lock *lock)
{
	waiter->strand->doing = doing;
	waiter->strand->awaits = lock->address;
	if (!map_add_number(waiter->jvm->arena, &waiter->jvm->locks, lock->address))
		return;
	add_name(waiter, lock);
	add_owner(waiter, lock);
}

static bool native_frames_mention(const struct waiter *waiter, uint64_t address)
{
	enum { FARTHEST = 4096 };
	const struct java_stack *stack = waiter->stack;
	for (uint64_t at = stack->native_start;
	     at < stack->native_end && at - stack->native_start < FARTHEST; at += 8)
		if (jvm_word(waiter->jvm, at) == address)
			return true;
	return false;
}

// One of a monitor's waiters wakes up to once a second, to see whether it is free.
static bool read_monitor_entry(struct waiter *waiter)
{
	struct java_lock lock = awaited_monitor(waiter->jvm, waiter->thread);
	if (!lock.address || lock.owner == waiter->thread ||
	    !native_frames_mention(waiter, lock.address))
		return false;
	waiter->strand->has_stayed = true;
	await_lock(waiter, "monitor", &lock);
	return true;
}

static void note_timeout(struct waiter *waiter)
{
	struct jvm *jvm = waiter->jvm;
	if (java_thread_status(jvm, thread_object(jvm, waiter->thread)) & WITH_TIMEOUT)
		*PUSH(jvm->arena, waiter->strand->tags) = (struct runtime_tag){ "timed", "1" };
}

static void read_park(struct waiter *waiter)
{
	struct jvm *jvm = waiter->jvm;
	size_t losses = jvm->losses;
	struct java_lock lock = awaited_synchronizer(jvm, waiter->thread);
	const struct java_class *class = class_of(jvm, lock.object);
	if (jvm->losses > losses)
		note_java_gap(waiter->inspection, "missing",
		              jvm->collector == Z_WITH_GENERATIONS
		                      ? "generational ZGC does not tell where it has moved "
		                        "objects, so the "
		                        "locks of java.util.concurrent and some names are left "
		                        "out; use jstack -l"
		                      : "the objects on which some Java threads are parked are not "
		                        "in the "
		                        "snapshot, or were being moved; capture the process again");
	waiter->strand->doing = "park";
	note_timeout(waiter);
	if (!class || (lock.owner == waiter->thread && same(lock.how, "lock")))
		return;
	const char *doing =
		arena_format(jvm->arena, "%s:%s", lock.how ? "lock" : "park", class->name);
	if (lock.how || ends_with(class->name, "Sync")) {
		await_lock(waiter, doing, &lock);
	} else {
		waiter->strand->doing = doing;
		waiter->strand->awaits = lock.address;
	}
}

static bool is_called_by(const struct java_stack *stack, const char *name)
{
	enum { REACH = 4 };
	for (size_t i = 1; i < MIN(stack->count, REACH); i++)
		if (same(stack->methods[i]->name, name))
			return true;
	return false;
}

static void read_object_wait(struct waiter *waiter)
{
	struct jvm *jvm = waiter->jvm;
	uint64_t monitor = jvm_word(jvm, waiter->thread->address + jvm->layout->thread_waiting);
	const struct java_thread *joined =
		is_called_by(waiter->stack, "java.lang.Thread.join")
			? thread_of_object(
				  jvm, object_in_handle(jvm, monitor + jvm->layout->monitor_object))
			: NULL;
	waiter->strand->joins = joined ? joined->tid : 0;
	waiter->strand->doing = waiter->strand->joins ? "join" : "wait";
	waiter->strand->awaits = waiter->strand->joins ? 0 : monitor;
	note_timeout(waiter);
}

static void read_sleep(struct waiter *waiter)
{
	waiter->strand->doing = "sleep";
}

static void read_wait_in_jvm(struct waiter *waiter)
{
	struct java_lock lock = awaited_class(waiter->jvm, waiter->thread, waiter->stack);
	if (lock.address)
		await_lock(waiter, "init", &lock);
	else
		waiter->strand->doing = "jvm";
}

void read_java_wait(struct inspection *inspection, const struct java_thread *thread,
                    const struct java_stack *stack, struct strand *strand)
{
	static const struct {
		const char *method;
		void (*read)(struct waiter *waiter);
	} kinds[] = {
		{ "jdk.internal.misc.Unsafe.park", read_park },
		{ "java.lang.Object.wait*", read_object_wait },
		{ "java.lang.Thread.sleep*", read_sleep },
		{ "java.lang.ref.Reference.waitForReferencePendingList", read_sleep },
		{ "*", read_wait_in_jvm },
	};
	struct jvm *jvm = inspection->state;
	struct waiter waiter = { inspection, jvm, thread, stack, strand };
	if (!stack->count || stack->native_start == stack->native_end ||
	    !is_blocked_in_jvm(jvm, thread) || read_monitor_entry(&waiter))
		return;
	size_t kind = 0;
	while (!glob_match(kinds[kind].method, stack->methods[0]->name))
		kind++;
	kinds[kind].read(&waiter);
}
