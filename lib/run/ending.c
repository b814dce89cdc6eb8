// What happens at the timeout. The command's status is its own process's, so for that to be 124,
// whatever it does about SIGTERM, we steer the process into an exit with that status.

#include "run/supervisor.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { EXIT_TIMEOUT = 124, INTERVAL_US = 5000, PATIENCE_US = 2000000 };

struct victim {
	int pid;
	uint64_t start; // tells it from a later process with its id
};

struct victims {
	struct arena arena;
	LIST(struct victim) others; // all but the root
	struct map seen;
};

static uint64_t start_of(int pid)
{
	return proc_stat_field(proc_read(AT_FDCWD, "/proc/%d/stat", pid), 22);
}

static bool is_left(const struct victim *victim)
{
	const char *status = proc_read(AT_FDCWD, "/proc/%d/status", victim->pid);
	bool has_threads = proc_number(status, "Threads:") > 1;
	return (has_threads || is_alive(victim->pid)) && start_of(victim->pid) == victim->start;
}

static bool are_any_left(const struct victims *victims)
{
	EACH (victim, victims->others)
		if (is_left(victim))
			return true;
	return false;
}

static void add_victim(struct victims *victims, int pid)
{
	if (pid && map_add_number(&victims->arena, &victims->seen, (uint64_t)pid))
		*PUSH(&victims->arena, victims->others) = (struct victim){ pid, start_of(pid) };
}

// Tracing finds the orphans, and the family tree finds those that we do not trace.
static void find_victims(const struct supervisor *run, struct victims *victims)
{
	CLEANUP(capture_free) struct capture table = { 0 };
	map_add_number(&victims->arena, &victims->seen, (uint64_t)run->root);
	number_list tids = list_tracees(run, &table.arena);
	EACH (tid, tids)
		add_victim(victims, process_of(*tid));
	number_list children = run->has_ended ? (number_list){ 0 } : children_of(&table, run->root);
	EACH (child, children)
		add_victim(victims, *child);
	for (size_t i = 0; i < victims->others.count; i++) {
		if (!is_left(&victims->others.at[i]))
			continue;
		children = children_of(&table, victims->others.at[i].pid);
		EACH (child, children)
			add_victim(victims, *child);
	}
}

static void signal_others(const struct supervisor *run, struct victims *victims, int signal)
{
	find_victims(run, victims);
	EACH (victim, victims->others)
		if (is_left(victim))
			kill(victim->pid, signal);
}

// The root, and the orphans that we may read.
static number_list find_roots(const struct supervisor *run, struct victims *victims)
{
	number_list roots = { 0 };
	*PUSH(&victims->arena, roots) = run->root;
	EACH (victim, victims->others) {
		uint64_t parent = proc_stat_field(proc_read(AT_FDCWD, "/proc/%d/stat", victim->pid), 4);
		if (!map_get_number(&victims->seen, parent) && auxv_of(victim->pid, AT_PHDR))
			*PUSH(&victims->arena, roots) = victim->pid;
	}
	return roots;
}

bool is_root_thread(const struct supervisor *run, int tid)
{
	return tgkill(run->root, tid, 0) == 0;
}

static bool change_status(int tid)
{
	uint64_t slots[MOST_SLOTS];
	if (!get_registers(tid, slots))
		return false;
	*register_in(slots, arch_native()->argument[0]) = EXIT_TIMEOUT;
	return set_registers(tid, slots);
}

bool steer_exit(struct supervisor *run, int tid, const struct stop *stop,
                const struct system_call *call)
{
	if (!is_root_thread(run, tid))
		return false;
	bool is_due = (run->is_out_of_grace && (stop->signal || stop->event == PTRACE_EVENT_STOP)) ||
	              (stop->signal && effect_of(stop->signal, tid) >= ENDS);
	bool is_steered =
		call->number == SYS_exit_group
			? change_status(tid)
			: is_due && inject_call(tid, &(struct system_call){ SYS_exit_group,
	                                                                    { EXIT_TIMEOUT } });
	if (is_steered)
		run->exiting_tid = tid;
	return is_steered;
}

static bool is_root_busy(const struct supervisor *run)
{
	return !run->has_ended && !run->exiting_tid;
}

// A root that cannot be steered gets no chance to exit with 0.
static void ask_to_end(struct supervisor *run, struct victims *victims)
{
	bool can_steer = find_tracee(run, run->root) && auxv_of(run->root, AT_PHENT) == sizeof(Elf64_Phdr);
	interrupt_process(run->root); // from their next stop on, its threads show their calls
	kill(run->root, can_steer ? SIGTERM : SIGKILL);
	signal_others(run, victims, SIGTERM);
	kill(run->root, SIGCONT);
	signal_others(run, victims, SIGCONT);
	for (uint64_t end = now_us() + run->options->grace_us;
	     (is_root_busy(run) || are_any_left(victims)) && now_us() < end;)
		serve(run, now_us() + INTERVAL_US);
}

// The root goes last, so that whoever waits for it finds nothing left.
static void force_to_end(struct supervisor *run, struct victims *victims)
{
	run->is_out_of_grace = true;
	if (is_root_busy(run))
		interrupt_process(run->root);
	for (uint64_t end = now_us() + PATIENCE_US; now_us() < end; serve(run, now_us() + INTERVAL_US)) {
		bool was_busy = is_root_busy(run);
		signal_others(run, victims, SIGKILL);
		if (!was_busy && !are_any_left(victims))
			break;
	}
	EACH (victim, victims->others)
		if (is_left(victim))
			complain("warning: process %d (%s) could not be ended", victim->pid,
			         name_of(&victims->arena, victim->pid));
}

// With its signals blocked, no handler can come between the thread and its exit.
static void end_root(const struct supervisor *run)
{
	uint64_t all = UINT64_MAX, end = now_us() + PATIENCE_US;
	int tid = run->exiting_tid;
	if (tid) {
		ptrace(PTRACE_SETSIGMASK, tid, sizeof all, &all);
		ptrace(PTRACE_DETACH, tid, 0, 0);
	}
	while (tid && is_alive(tid) && now_us() < end)
		sleep_us(INTERVAL_US);
	if (!run->has_ended && (!tid || is_alive(tid)))
		kill(run->root, SIGKILL);
}

void time_out(struct supervisor *run)
{
	struct victims victims = { 0 };
	run->is_ending = true;
	find_victims(run, &victims);
	report_hang(run, find_roots(run, &victims));
	ask_to_end(run, &victims);
	force_to_end(run, &victims);
	end_root(run);
	arena_free(&victims.arena);
}
