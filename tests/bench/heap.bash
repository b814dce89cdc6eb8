# shellcheck shell=bash disable=SC2154
# Walking ten million chunks, beside one read of the core.

# walk_heap TITLE ARGUMENT...
walk_heap() {
	local read ours
	echo "Walking a heap of ten million chunks, $1"
	launch ./heap "${@:2}"
	ap-capture --full -p "$pid" -o heap.dump &>/dev/null
	finish
	sync heap.dump
	/usr/bin/time -f %M -o resident ap-heap heap.dump >heap.ap
	awk -F'\t' '$1 == "heap-band" { chunks += $4 + $6 } END { exit chunks < 10000000 }' heap.ap
	read=$(milliseconds 7 dd if=heap.dump bs=128K)
	ours=$(milliseconds 7 ap-heap heap.dump)
	row 'one read of the core, from the page cache' "$read" ms
	row ap-heap "$ours" ms
	target 'times the read' "$ours / $read" '<=' 3
	target 'resident size, percent of the heap' \
		"$(<resident) * 102400 / $(awk '$1 == "heap" { print $4 }' heap.ap)" '<' 5
	rm heap.dump
}

bench_heap() {
	cc -O2 -o heap "$here/heap.c"
	walk_heap 'all in use'
	walk_heap 'a quarter of them free' thin
}
