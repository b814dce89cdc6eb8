// HotSpot 17 and 21.

#include "runtime/java/code.h"
#include "runtime/java/locks.h"
#include "runtime/java/objects.h"
#include "runtime/java/threads.h"
#include "runtime/java/waits.h"

static bool open_runtime(struct inspection *inspection)
{
	EACH (module, inspection->space->modules) {
		if (same((*module)->name, "libjvm.so")) {
			inspection->layout = read_jvm_layout(inspection);
			return true;
		}
	}
	return false;
}

static struct jvm *look_at_jvm(struct inspection *inspection)
{
	struct jvm *jvm = inspection->state = NEW(inspection->arena, struct jvm);
	*jvm = (struct jvm){ inspection->space, inspection->arena, inspection->layout };
	survey_java_heap(jvm);
	survey_java_threads(jvm);
	return jvm;
}

static struct java_lock awaited_lock(struct jvm *jvm, const struct java_thread *thread)
{
	struct java_lock monitor = awaited_monitor(jvm, thread);
	return monitor.address ? monitor : awaited_synchronizer(jvm, thread);
}

static void prepare(struct inspection *inspection)
{
	struct jvm *jvm = look_at_jvm(inspection);
	EACH (listed, jvm->threads) {
		struct java_lock lock = awaited_lock(jvm, listed->thread);
		if (lock.how && map_add_number(jvm->arena, &jvm->locks, lock.address))
			*PUSH(jvm->arena, jvm->waiters) = listed->thread;
	}
}

// Owners and their own waits must be read at one moment, or they could form a cycle that never was.
static void follow_waits(struct inspection *inspection, const struct java_thread *thread,
                         struct map *seen)
{
	struct jvm *jvm = inspection->state;
	while (thread && map_add_number(inspection->arena, seen, thread->address))
		thread = is_blocked_in_jvm(jvm, thread) ? awaited_lock(jvm, thread).owner : NULL;
}

static void glance(struct inspection *inspection, const struct task *const *held, size_t count)
{
	struct jvm *jvm = inspection->state;
	struct map seen = { 0 };
	survey_java_threads(jvm);
	for (size_t i = 0; i < count; i++)
		follow_waits(inspection, java_thread_of(jvm, held[i]), &seen);
	EACH (waiter, jvm->waiters)
		follow_waits(inspection, *waiter, &seen);
}

static bool survey(struct inspection *inspection)
{
	struct jvm *jvm = look_at_jvm(inspection);
	survey_code_cache(jvm);
	inspection->space->stepper = NULL;
	if (!jvm->threads.count || !jvm->interpreter_start) {
		note_runtime_gap(
			inspection, "missing",
			"the JVM's list of threads is empty or not in the snapshot, so Java "
			"frames and locks are left out");
		return false;
	}
	install_stepper(jvm);
	return true;
}

static void note_omissions(struct inspection *inspection, const struct java_class *class,
                           const struct java_stack *stack)
{
	if (class && same(class->name, "jdk.internal.misc.CarrierThread"))
		note_java_gap(
			inspection, "unsupported",
			"virtual threads are left out unless they are on a carrier; list them "
			"with jcmd Thread.dump_to_file");
	if (stack->has_unknown_frames)
		note_java_gap(
			inspection, "missing",
			"the methods of some Java frames could not be read; if the core lacks "
			"classes.jsa, supply that file with --sysroot");
}

static bool read_thread(struct inspection *inspection, const struct task *task,
                        const struct stack *stack, struct strand *strand)
{
	struct jvm *jvm = inspection->state;
	const struct java_thread *thread = java_thread_of(jvm, task);
	struct java_stack frames = read_java_frames(jvm, task, stack, strand);
	uint64_t object = thread ? thread_object(jvm, thread) : 0;
	note_omissions(inspection, class_of(jvm, object), &frames);
	if (!thread)
		return strand->frames.count;
	strand->name = java_thread_name(jvm, object);
	read_java_wait(inspection, thread, &frames, strand);
	return true;
}

const struct runtime java_runtime = { "java", open_runtime, glance,
	                              survey, read_thread,  .prepare = prepare };
