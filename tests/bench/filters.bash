# shellcheck shell=bash disable=SC2154
# The text filters' throughput and memory, and the growth of each stage along a chain of locks.

stages=(ap-stacks ap-classify ap-locks ap-hypo ap-render)

# stage_inputs NAME: from the core NAME.dump, writes what each stage reads as NAME.TOOL.
stage_inputs() {
	local i
	ln -f "$1.dump" "$1.ap-stacks"
	for ((i = 1; i < ${#stages[@]}; i++)); do
		"${stages[i - 1]}" "$1.${stages[i - 1]}" >"$1.${stages[i]}"
	done
}

# throughput NAME: of each filter, on 20 copies of its snapshot.
throughput() {
	local tool
	echo "Filters, on 20 snapshots of $1 with 1,000 threads"
	for tool in "${stages[@]:1}"; do
		for _ in {1..20}; do cat "$1.$tool"; done >many
		target "$tool, MB/s" "$(stat -c %s many) / 1000 / $(milliseconds 5 "$tool" many)" '>=' 200
		target "$tool, memory for 20 over 2" "$(usage_of %M "$tool" many) / $(usage_of %M "$tool" "$1.$tool" "$1.$tool")" '<=' 1.25
	done
}

# The other formats, ap-diff and ap-grep, on the stream that throughput left, and gawk alone beside ap-grep.
other_throughputs() {
	local command bytes
	bytes=$(stat -c %s many)
	for command in 'ap-render -f '{json,folded,flame,dot,html,buckets} 'ap-grep -v main'; do
		# shellcheck disable=SC2086 # a command and its options
		target "$command, MB/s" "$bytes / 1000 / $(milliseconds 3 $command many)" '>=' 200
	done
	target 'ap-diff, MB/s' "2 * $bytes / 1000 / $(milliseconds 3 ap-diff many many)" '>=' 200
	row 'gawk 1, MB/s' "$(awk "BEGIN { printf \"%.0f\", $bytes / 1000 / $(milliseconds 3 gawk 1 many) }")"
}

bench_filters() {
	local tool
	build_maze
	core herd ./herd 1000 20 16
	core maze ./maze 1000
	for name in herd maze; do
		stage_inputs "$name"
		throughput "$name"
		other_throughputs
	done
	echo 'A chain of 10,000 locks, time over that for 1,000'
	cc -O2 -g -pthread -o chain "$here/chain.c"
	core short ./chain 1000
	core long ./chain 10000
	stage_inputs short
	stage_inputs long
	for tool in "${stages[@]}"; do
		target "$tool" "$(milliseconds 7 "$tool" "long.$tool") / $(milliseconds 15 "$tool" "short.$tool")" '<=' 12
	done
	rm -f ./*.dump ./*.ap-* many
}
