# shellcheck shell=bash disable=SC2154
# Reading cores, beside drgn, lldb, gdb and eu-stack.

# A peer that is far behind after one run is not run again.
compare_readers() {
	local ours best=1000000 time peer command
	echo "Reading $1.dump, 1,000 threads"
	for peer in drgn lldb gdb eu-stack; do
		case $peer in
		drgn) command=(drgn -q -c "$1.dump" stacks.py) ;;
		lldb) command=(lldb -b -c "$1.dump" "./$1" -o 'thread backtrace all') ;;
		gdb) command=(gdb -nx -batch -ex 'thread apply all bt' "./$1" "$1.dump") ;;
		eu-stack) command=(eu-stack -i -s --core "$1.dump") ;;
		esac
		command -v "$peer" >/dev/null || {
			row "$peer" - 'not installed'
			continue
		}
		time=$(milliseconds 1 timeout 20 "${command[@]}")
		((${time%.*} > 2 * ${best%.*} || ${time%.*} >= 20000)) || time=$(milliseconds 3 "${command[@]}")
		row "$peer" "$time" "ms$( ((${time%.*} < 20000)) || echo ', when it was stopped')"
		((${time%.*} >= ${best%.*})) || best=$time
	done
	ours=$(milliseconds 15 pipeline "$1.dump")
	row 'the whole pipeline' "$ours" ms
	target 'times faster than the fastest peer' "$best / $ours" '>=' 20
	target 'largest resident size of a stage, MiB' "$(resident "$1.dump") / 1024" '<' 64
}

bench_read() {
	echo 'for thread in prog.threads(): print(thread.stack_trace())' >stacks.py
	build_maze
	core herd ./herd 1000 20 16
	core maze ./maze 1000
	compare_readers herd
	compare_readers maze
	echo 'Scaling'
	core crowd ./herd 10000 20 16
	target 'herd: time for 10,000 threads over 1,000' "$(milliseconds 7 pipeline crowd.dump) / $(milliseconds 15 pipeline herd.dump)" '<=' 12
	core crowd ./maze 10000
	target 'maze: time for 10,000 threads over 1,000' "$(milliseconds 5 pipeline crowd.dump) / $(milliseconds 15 pipeline maze.dump)" '<=' 12
	core heavy ./herd 1000 20 2048
	target 'time with a heap of 2 GiB over 16 MiB' "$(milliseconds 15 pipeline heavy.dump) / $(milliseconds 15 pipeline herd.dump)" '<=' 1.25
	target 'memory with a heap of 2 GiB over 16 MiB' "$(resident heavy.dump) / $(resident herd.dump)" '<=' 1.25
	rm -f ./*.dump
}
