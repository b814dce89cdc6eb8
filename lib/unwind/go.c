// Steps through Go code by the runtime's own table. Unlike the CFI, it survives stripping, and
// knows which functions begin a stack or leave it.

#include "unwind/step.h"

// These two give up a goroutine for good, and begin afresh on the thread's own stack.
static bool starts_scheduler(const struct go_function *function)
{
	return same(function->name, "runtime.mcall") || same(function->name, "runtime.morestack");
}

// Only the frame pointer leads back to the other stack, if the function has a frame of its own.
static enum step step_to_other_stack(struct cursor *cursor, const struct go_function *function)
{
	uint64_t fp = cursor->registers.value[cursor->arch->fp], record[2], target;
	if (function->frame_size <= 0 || cursor->arch->link != NO_REGISTER ||
	    snapshot_read(cursor->space->snapshot, fp, record, sizeof record) < sizeof record ||
	    !is_return_address(cursor->space, record[1], &target) ||
	    (target && target != cursor_entry(cursor)))
		return STEP_OTHER_STACK;
	cursor_set(cursor, cursor->arch->fp, record[0]);
	cursor_return(cursor, record[1], fp + sizeof record, VIA_FP);
	cursor->has_switched = true;
	return STEP_DONE;
}

// A signal handler makes it look as if the interrupted instruction had called one of these. To
// keep a link register, it first pushes that.
static void undo_injected_call(struct cursor *cursor, const struct go_function *function)
{
	const struct arch *arch = cursor->arch;
	uint64_t link;
	cursor->is_exact = same(function->name, "runtime.sigpanic") ||
	                   same(function->name, "runtime.sigpanic0") ||
	                   same(function->name, "runtime.asyncPreempt");
	if (cursor->is_exact && arch->link != NO_REGISTER &&
	    snapshot_word(cursor->space->snapshot, cursor_sp(cursor), &link)) {
		cursor_set(cursor, arch->link, link);
		cursor_set(cursor, arch->sp, cursor_sp(cursor) + 16);
	}
}

static enum step step_by_size(struct cursor *cursor, const struct go_function *function)
{
	const struct arch *arch = cursor->arch;
	struct snapshot *snapshot = cursor->space->snapshot;
	bool has_link = arch->link != NO_REGISTER;
	uint64_t top = cursor_sp(cursor) + (uint64_t)function->frame_size, pc, fp;
	uint64_t slot = has_link ? cursor_sp(cursor) : top;
	if (has_link && !function->frame_size)
		pc = cursor->registers.value[arch->link];
	else if (!snapshot_word(snapshot, slot, &pc))
		return function->is_outermost ? STEP_OUTERMOST : STEP_NO_MEMORY;
	if (!pc || (function->is_outermost && !is_trampoline(cursor->space, pc)))
		return STEP_OUTERMOST;
	cursor->registers.known = 0;
	if (function->frame_size && snapshot_word(snapshot, slot - 8, &fp))
		cursor_set(cursor, arch->fp, fp);
	cursor_return(cursor, pc, has_link ? top : top + 8, VIA_CFI);
	undo_injected_call(cursor, function);
	return STEP_DONE;
}

enum step step_by_go_table(struct cursor *cursor)
{
	uint64_t address = cursor_pc(cursor) - !cursor->is_exact;
	const struct module *module = space_module(cursor->space, address);
	struct go_function function;
	if (!module || !module->binary || !module->binary->go.bytes)
		return STEP_NO_RULE;
	if (is_trampoline(cursor->space, cursor_pc(cursor)))
		return step_over_signal(cursor);
	if (!go_function_at(&module->binary->go, address - module->bias, &function) ||
	    function.frame_size < 0)
		return STEP_NO_RULE;
	if (starts_scheduler(&function))
		return STEP_OUTERMOST;
	return function.switches_stacks && !function.is_outermost
	               ? step_to_other_stack(cursor, &function)
	               : step_by_size(cursor, &function);
}
