// The signal that ended a process, and faults that a handler caught before it.

#include "facts/process.h"
#include "symbol/names.h"

#include <signal.h>
#include <string.h>

enum { FARTHEST_DEAD_FRAME = 32 << 10, LONGEST_MESSAGE = 1024, SMALL_MAPPING = 64 * PAGE };

// The signals that dump core, with the names of their own codes from 1 up.
static const struct fatal_signal {
	int number;
	const char *name, *codes[9];
} fatal_signals[] = {
	{ SIGSEGV,
	  "SIGSEGV",
	  { "SEGV_MAPERR", "SEGV_ACCERR", "SEGV_BNDERR", "SEGV_PKUERR", "SEGV_ACCADI",
	    "SEGV_ADIDERR", "SEGV_ADIPERR", "SEGV_MTEAERR", "SEGV_MTESERR" } },
	{ SIGBUS,
	  "SIGBUS",
	  { "BUS_ADRALN", "BUS_ADRERR", "BUS_OBJERR", "BUS_MCEERR_AR", "BUS_MCEERR_AO" } },
	{ SIGFPE,
	  "SIGFPE",
	  { "FPE_INTDIV", "FPE_INTOVF", "FPE_FLTDIV", "FPE_FLTOVF", "FPE_FLTUND", "FPE_FLTRES",
	    "FPE_FLTINV", "FPE_FLTSUB" } },
	{ SIGILL,
	  "SIGILL",
	  { "ILL_ILLOPC", "ILL_ILLOPN", "ILL_ILLADR", "ILL_ILLTRP", "ILL_PRVOPC", "ILL_PRVREG",
	    "ILL_COPROC", "ILL_BADSTK" } },
	{ SIGTRAP, "SIGTRAP", { "TRAP_BRKPT", "TRAP_TRACE", "TRAP_BRANCH", "TRAP_HWBKPT" } },
	{ SIGSYS, "SIGSYS", { "SYS_SECCOMP", "SYS_USER_DISPATCH" } },
	{ SIGABRT, "SIGABRT" },
	{ SIGQUIT, "SIGQUIT" },
	{ SIGXCPU, "SIGXCPU" },
	{ SIGXFSZ, "SIGXFSZ" },
};

static const struct fatal_signal *fatal_signal(int number)
{
	for (size_t i = 0; i < COUNT(fatal_signals); i++)
		if (fatal_signals[i].number == number)
			return &fatal_signals[i];
	return NULL;
}

bool died_of_signal(const struct snapshot *snapshot)
{
	return fatal_signal(snapshot->death.number);
}

static const char *code_name(const struct death *death)
{
	static const char *const senders[] = { "SI_USER",    "SI_QUEUE", "SI_TIMER", "SI_MESGQ",
		                               "SI_ASYNCIO", "SI_SIGIO", "SI_TKILL" };
	const struct fatal_signal *signal = fatal_signal(death->number);
	if (!death->has_details)
		return NULL;
	if (death->code == SI_KERNEL)
		return "SI_KERNEL";
	if (death->code <= 0)
		return death->code > -(int)COUNT(senders) ? senders[-death->code] : NULL;
	return death->code <= (int)COUNT(signal->codes) ? signal->codes[death->code - 1] : NULL;
}

static bool has_address(const struct death *death)
{
	return death->has_details && death->code > 0 && death->code != SI_KERNEL;
}

static void start_signal(struct process_facts *process, const char *tid, const struct death *death)
{
	struct writer *out = process->out;
	WRITE_TEXTS(out, RECORD_SIGNAL, tid, fatal_signal(death->number)->name, code_name(death));
	if (has_address(death)) {
		write_address(out, death->address);
		describe_place_later(process, death->address);
	}
	if (death->has_details && death->code <= 0)
		write_tag_count(out, "sender", (uint32_t)death->sender);
}

static uint64_t context_word(struct process_facts *process, uint64_t context, int32_t offset)
{
	uint64_t word = 0;
	if (offset)
		snapshot_word(process->snapshot, context + (uint64_t)offset, &word);
	return word;
}

static uint64_t context_register(struct process_facts *process, uint64_t context, int reg)
{
	const struct signal_layout *layout = &process->arch->signal;
	return context_word(process, context, layout->registers + 8 * layout->slot[reg]);
}

// A handler without SA_SIGINFO gets no siginfo, but x86 also saves the processor's own account.
static struct death fault_by_trap(struct process_facts *process, uint64_t context)
{
	enum { DIVIDE = 0, BAD_OPCODE = 6, PROTECTION = 13, PAGE_FAULT = 14 };
	const struct signal_layout *layout = &process->arch->signal;
	uint64_t trap = context_word(process, context, layout->trap);
	uint64_t pc = context_register(process, context, process->arch->pc);
	uint64_t address = context_word(process, context, layout->fault_address);
	if (!layout->trap)
		return (struct death){ 0 };
	if (trap == PAGE_FAULT && process->snapshot->death.number == SIGBUS)
		return (struct death){ SIGBUS, BUS_ADRERR, true, address };
	if (trap == PAGE_FAULT) {
		bool is_mapped = snapshot_segment(process->snapshot, address) ||
		                 snapshot_mapping(process->snapshot, address);
		return (struct death){ SIGSEGV, is_mapped ? SEGV_ACCERR : SEGV_MAPERR, true,
			               address };
	}
	if (trap == PROTECTION)
		return (struct death){ SIGSEGV, SI_KERNEL, true };
	if (trap == BAD_OPCODE)
		return (struct death){ SIGILL, ILL_ILLOPN, true, pc };
	if (trap == DIVIDE && process->arch->is_division(&process->space->code, pc))
		return (struct death){ SIGFPE, FPE_INTDIV, true, pc };
	return (struct death){ 0 };
}

// The fault that a signal frame records; no number if it records some other signal.
static struct death fault_in(struct process_facts *process, uint64_t context)
{
	const struct signal_layout *layout = &process->arch->signal;
	uint8_t info[SIGINFO_SIZE] = { 0 };
	snapshot_read(process->snapshot, context + (uint64_t)layout->info, info, sizeof info);
	struct death death = death_from_siginfo(info);
	bool is_memory = death.number == SIGSEGV || death.number == SIGBUS;
	uint64_t expected = is_memory ? context_word(process, context, layout->fault_address)
	                              : context_register(process, context, process->arch->pc);
	if (fatal_signal(death.number) && has_address(&death) && code_name(&death) &&
	    death.address == expected)
		return death;
	// A trap number stays from the thread's last fault, which a runtime may have survived.
	bool was_sent = death.number > 0 && death.number < NSIG && death.code <= 0 &&
	                code_name(&(struct death){ SIGABRT, death.code, true }) && death.sender > 0;
	return was_sent ? (struct death){ 0 } : fault_by_trap(process, context);
}

static void describe_fault(struct process_facts *process, const struct thread_facts *thread,
                           uint64_t context, size_t depth)
{
	struct death fault = fault_in(process, context);
	if (!fault.number)
		return;
	start_signal(process, thread->tid, &fault);
	write_flag(process->out, "handled", true);
	write_tag_count(process->out, "depth", depth);
	write_tag_address(process->out, "sp",
	                  context_register(process, context, process->arch->sp));
	write_end(process->out);
}

// A handler that raises its own signal and returns is killed as it gets back to the fault. Its
// frame is then no longer on the stack, but still lies below it.
static uint64_t find_dead_context(struct process_facts *process, const struct thread_facts *thread)
{
	const struct arch *arch = process->arch;
	uint64_t sp = thread->registers.value[arch->sp], pc = thread->registers.value[arch->pc];
	for (uint64_t context = sp & ~(uint64_t)15; sp - context < FARTHEST_DEAD_FRAME;
	     context -= 16)
		if (context_register(process, context, arch->pc) == pc &&
		    context_register(process, context, arch->sp) == sp)
			return context;
	return 0;
}

static const char *message_at(struct snapshot *snapshot, uint64_t address)
{
	uint32_t size = 0;
	snapshot_read(snapshot, address, &size, sizeof size);
	if (!size || size % PAGE || size > SMALL_MAPPING)
		return NULL;
	char *text = (char *)snapshot_string(snapshot, address + sizeof size, LONGEST_MESSAGE);
	if (!ends_with(text, "\n") || strlen(text) < 8)
		return NULL;
	text[strlen(text) - 1] = '\0';
	return text;
}

// glibc leaves its last words in a mapping of their own, which begins with its size. A static
// program that is stripped has no symbol to point there.
static const char *abort_message(struct process_facts *process)
{
	struct snapshot *snapshot = process->snapshot;
	const struct module *program = process->space->executable;
	uint64_t pointer = space_symbol(process->space, "libc-2.*", "__abort_msg"), address;
	if (!pointer)
		pointer = space_symbol(process->space, "libc.so*", "__abort_msg");
	if (!pointer && program)
		pointer = space_symbol(process->space, program->name, "__abort_msg");
	if (pointer)
		return snapshot_word(snapshot, pointer, &address) ? message_at(snapshot, address)
		                                                  : NULL;
	const char *message = NULL;
	EACH (segment, snapshot->segments)
		for (uint64_t at = 0;
		     !message && segment->held <= SMALL_MAPPING && at < segment->held &&
		     !snapshot_mapping(snapshot, segment->start);
		     at += PAGE)
			message = message_at(snapshot, segment->start + at);
	return message;
}

// The C++ ABI's __cxa_exception: an unwind header with a known class, the type 80 bytes before
// it and the thrown object 32 after. Returns whether the address is that of such a header.
static bool describe_exception(struct process_facts *process, uint64_t header)
{
	static const uint64_t gnu_class = 0x474e5543432b2b00; // "GNUCC++"
	struct space *space = process->space;
	uint64_t class, type, name, text;
	if (header % 16 || !snapshot_word(process->snapshot, header, &class) ||
	    class != gnu_class || !space_word(space, header - 80, &type) ||
	    !space_word(space, type + 8, &name))
		return false;
	struct arena *arena = &process->snapshot->arena;
	const char *mangled = or_else(space_string(space, name), "?");
	const char *readable =
		readable_name(arena, arena_format(arena, "_ZTS%s", mangled + (*mangled == '*')));
	const char *after = strstr(readable, " for ");
	write_tag(process->out, "exception", after ? after + 5 : mangled);
	// The standard exceptions with a message keep it in a counted string, after their vtable.
	uint64_t length;
	if (space_word(space, header + 40, &text) && space_word(space, text - 24, &length) &&
	    length == strlen(or_else(space_string(space, text), "")))
		write_tag(process->out, "message", space_string(space, text));
	return true;
}

static void look_for_exception(struct process_facts *process, const struct thread_facts *thread)
{
	enum { FRAMES_NEAR_ABORT = 12, HEADER_SIZE = 32, MOST_WORDS = 1024 };
	const struct stack *stack = thread->stack;
	if (!stack->frames.count)
		return;
	uint64_t at = stack->frames.at[0].sp, word;
	uint64_t end = stack->frames.at[MIN(stack->frames.count - 1, FRAMES_NEAR_ABORT)].sp;
	for (int reg = 0; reg < process->arch->registers; reg++)
		if (describe_exception(process, thread->registers.value[reg]))
			return;
	for (size_t i = 0;
	     at < end && i < MOST_WORDS && snapshot_word(process->snapshot, at, &word);
	     at += 8, i++)
		if (describe_exception(process, word) ||
		    describe_exception(process, word - HEADER_SIZE))
			return;
}

// The first fault comes first.
void describe_signals(struct process_facts *process, const struct thread_facts *thread)
{
	const struct stack *stack = thread->stack;
	for (size_t i = stack->frames.count; i-- > 0;)
		if (stack->frames.at[i].is_trampoline)
			describe_fault(process, thread, stack->frames.at[i].sp,
			               thread->depth[i + 1]);
	if (!thread->is_crashed)
		return;

	const struct death *death = &process->snapshot->death;
	uint64_t context =
		death->code <= 0 && !thread->in_call ? find_dead_context(process, thread) : 0;
	if (context)
		describe_fault(process, thread, context, 0);
	start_signal(process, thread->tid, death);
	const char *message = death->number == SIGABRT ? abort_message(process) : NULL;
	write_tag(process->out, "message", message);
	if (death->number == SIGABRT && !message)
		look_for_exception(process, thread);
	write_end(process->out);
}
