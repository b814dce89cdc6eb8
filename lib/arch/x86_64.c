#include "arch/x86_64.h"

#include <elf.h>
#include <string.h>

enum { ORIG_RAX_SLOT = 15, FS_BASE_SLOT = 21, LONGEST_CALL = 8, MOST_SYSCALLS = 1024 };

static const char *const names[X86_REGISTERS] = { "rax", "rdx", "rcx", "rbx", "rsi", "rdi",
	                                          "rbp", "rsp", "r8",  "r9",  "r10", "r11",
	                                          "r12", "r13", "r14", "r15", "rip" };

// In struct user_regs_struct, and in struct sigcontext.
static const uint8_t slot[] = { 10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16 };
static const uint8_t signal_slot[] = { 13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16 };

static bool in_syscall(const uint64_t *slots, const struct code *code, struct system_call *call)
{
	(void)code;
	*call = (struct system_call){ .number = (long)slots[ORIG_RAX_SLOT] };
	for (size_t i = 0; i < COUNT(call->argument); i++)
		call->argument[i] = slots[slot[arch_x86_64.argument[i]]];
	return slots[ORIG_RAX_SLOT] < MOST_SYSCALLS;
}

static long syscall_before(const struct code *code, uint64_t address)
{
	struct __attribute__((packed)) {
		uint8_t mov_eax;
		uint32_t number;
		uint16_t syscall;
	} before;
	if (code->read(code->context, address - sizeof before, &before, sizeof before) <
	    sizeof before)
		return -1;
	return before.mov_eax == 0xb8 && before.syscall == 0x050f ? (long)before.number : -1;
}

static bool follows_call(const struct code *code, uint64_t address, uint64_t *target)
{
	static const uint8_t lengths[] = { 5, 2, 3, 6, 4, 7, LONGEST_CALL };
	for (size_t i = 0; i < COUNT(lengths); i++) {
		struct x86_instruction call;
		if (!x86_decode_at(code, address - lengths[i], &call) || call.length != lengths[i])
			continue;
		*target = call.opcode == 0xe8 ? address + (uint64_t)call.immediate : 0;
		if (call.opcode == 0xe8 || (call.opcode == 0xff && call.extension == 2))
			return true;
	}
	return false;
}

static bool is_stub(const struct code *code, uint64_t address)
{
	enum { ENDBR = X86_ESCAPED | 0x1e };
	struct x86_instruction op;
	bool decoded = x86_decode_at(code, address, &op);
	if (decoded && op.opcode == ENDBR)
		decoded = x86_decode_at(code, address + op.length, &op);
	return decoded && op.opcode == 0xff && op.extension == 4 && op.base == RIP;
}

static bool is_division(const struct code *code, uint64_t address)
{
	struct x86_instruction op;
	return x86_decode_at(code, address, &op) && (op.opcode | 1) == 0xf7 && op.extension >= 6;
}

static size_t fixed_operand(const struct code *code, uint64_t address, uint64_t *operand)
{
	struct x86_instruction op;
	if (!x86_decode_at(code, address, &op))
		return 0;
	*operand = op.base == RIP ? address + op.length + (uint64_t)op.displacement : 0;
	return op.length;
}

const struct arch arch_x86_64 = {
	.name = "x86_64",
	.machine = EM_X86_64,
	.syscall_column = 0,
	.registers = X86_REGISTERS,
	.pc = RIP,
	.sp = RSP,
	.fp = RBP,
	.link = NO_REGISTER,
	.result = RAX,
	.argument = { RDI, RSI, RDX, R10, R8, R9 },
	.register_name = names,
	.thread_pointer_name = "fs_base",
	.preserved = BIT(RBX) | BIT(RBP) | BIT(R12) | BIT(R13) | BIT(R14) | BIT(R15),
	.code_mask = UINT64_MAX,
	.red_zone = 128,
	.slots = 27,
	.slot = slot,
	.thread_pointer_slot = FS_BASE_SLOT,
	.syscall_slot = ORIG_RAX_SLOT,
	.number_slot = ORIG_RAX_SLOT,
	// struct rt_sigframe after its return address: a ucontext with its sigcontext at 40.
	.signal = { .trampoline = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05",
	            .trampoline_size = 9,
	            .info = 304,
	            .stack = 16,
	            .registers = 40,
	            .slot = signal_slot,
	            .error = 40 + 19 * 8,
	            .trap = 40 + 20 * 8,
	            .fault_address = 40 + 22 * 8 },
	.in_syscall = in_syscall,
	.follows_call = follows_call,
	.syscall_before = syscall_before,
	.is_stub = is_stub,
	.fixed_operand = fixed_operand,
	.is_division = is_division,
	.is_busy_wait = x86_is_busy_wait,
	.read_epilogues = x86_read_epilogues,
	.read_prologue = x86_read_prologue,
};
