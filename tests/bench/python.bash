# shellcheck shell=bash disable=SC2154 # run sets pid
# A chain of Python threads, each inside one lock and waiting for the next.

python_chain='
import os, sys, threading, time
threading.stack_size(1 << 16)
locks = [threading.Lock() for _ in range(int(sys.argv[1]))]
def link(index):
    with locks[index]:
        locks[index - 1].acquire() if index else time.sleep(300)
for index in range(len(locks)):
    threading.Thread(target=link, args=[index]).start()
os.write(1, b"ready\n")'

diagnose_python() {
	ap-stacks python.core | ap-classify | ap-locks | ap-hypo
}

bench_python() {
	local threads times=()
	echo 'Python, a chain of locks'
	for threads in 1000 10000; do
		launch /usr/bin/python3 -c "$python_chain" "$threads"
		ap-capture --force -p "$pid" -o python.core &>/dev/null
		finish
		times+=("$(milliseconds 5 diagnose_python)")
		row "the pipeline, $threads threads" "${times[-1]}" ms
		row 'slim core' "$(($(stat -c %s python.core) >> 20))" MiB
	done
	target 'ten times the threads, time' "${times[1]} / ${times[0]}" '<=' 12
}
