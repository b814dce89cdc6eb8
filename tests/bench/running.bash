# shellcheck shell=bash
# What ap-run adds to programs that fork, start threads and take signals, beside strace at its quietest.

# compare_runs WHAT EVENTS COMMAND...
compare_runs() {
	local run alone ours theirs
	rm -f ./*.times
	for ((run = 0; run < 3; run++)); do # in turn, so that the machine's noise falls on all alike
		(milliseconds 1 "${@:3}" && echo) >>alone.times
		(milliseconds 1 ap-run "${@:3}" && echo) >>ours.times
		(milliseconds 1 strace -f --seccomp-bpf -e trace=none -o /dev/null "${@:3}" && echo) >>theirs.times
	done
	alone=$(median <alone.times) ours=$(median <ours.times) theirs=$(median <theirs.times)
	echo "Running $1"
	row alone "$alone" ms
	row 'under ap-run' "$ours" ms
	row 'under strace -f --seccomp-bpf' "$theirs" ms
	row 'our time over that alone' "$(awk "BEGIN { printf \"%.2f\", $ours / $alone }")" ''
	(($2 == 0)) || row 'added for each' "$(awk "BEGIN { printf \"%.0f\", ($ours - $alone) * 1000 / $2 }")" us
}

bench_running() {
	local python=/usr/bin/python3
	compare_runs 'true' 1 true
	compare_runs 'bash, which starts 1,000 programs' 1000 bash -c 'for _ in {1..1000}; do /bin/true; done'
	compare_runs 'Python, which starts 5,000 threads' 5000 "$python" -c '
import threading
for _ in range(5000):
    thread = threading.Thread()
    thread.start()
    thread.join()'
	compare_runs 'Python, which handles 20,000 signals' 20000 "$python" -c '
import signal
signal.signal(signal.SIGUSR1, lambda *_: None)
for _ in range(20000):
    signal.raise_signal(signal.SIGUSR1)'
	compare_runs 'dd, which makes 200,000 system calls' 0 dd if=/dev/zero of=/dev/null bs=1 count=100000
}
