#!/usr/bin/env bats

load helpers
load streams

# Names full of markup and terminal codes, in every place that a report shows.
hostile() {
	# shellcheck disable=SC2016 # backticks, as text
	local name='<img src=x>[a](http://b)`c`*d*|\\x1b[31m\\n# e\\xe2\\x80\\xae www.f.org'
	sed "s,request_queue_mutex\|disk_write\|storage.c\|worker\|convoy.core\|server --name,$name,; s,\tserver\t,\t$name\t," "$convoy" | diagnose
}

@test "the verdict is the first three lines" {
	sed 's/\\x2d/-/; /^symbol/a fd\t100\t3\tfile\t/var/log/journal' "$convoy" | diagnose | ap-render >report
	equal "$(head -n 4 report)" 'Thread 100 holds request_queue_mutex while it writes to /var/log/journal in disk_write (storage.c:127).
2 of 3 threads wait for that lock, in enqueue_request (queue.c:34).
Move the write out of the critical section, batch it, or make it asynchronous.'
	for part in convoy.core /srv/server 2026-12-25T10:00 '2  blocked  mutex' 'Held by thread 100' 'Wanted by 2 threads (101 and 102)' Evidence Recommendations; do
		contains "$(<report)" "$part"
	done
}

@test "without ap-hypo it opens with the locks, and claims no verdict" {
	stage sleeping-holder
	dump
	stacks "$core" | ap-classify | ap-locks | ap-render >report
	[[ $(head -n 2 report) == 'Lock: cache_mutex (mutex, '*'), 10 waiters'$'\n'"Held by thread $(role holder), sleeping (sleep):" ]]
	run ! grep -E 'while it|Evidence|Recommendations|Nothing is stuck' report
}

@test "it shows whatever the stream has" {
	contains "$(ap-render "$convoy")" '2 threads (101 and 102):'
	contains "$(grep ^frame "$convoy" | ap-render)" 'disk_write (storage.c:127)'
	contains "$(diagnose <"$convoy" | grep ^finding | ap-render)" 'holds request_queue_mutex'
	run -2 ap-render </dev/null
	contains "$output" 'nothing to report'
}

@test "a convoy of 500 threads fits on two screens, and idle threads take a line for each place" {
	stage sleeping-holder:crowd
	autopsy "$pid" >report
	(($(wc -l <report) <= 60))
	contains "$(<report)" 'and 496 more), blocked (mutex):'
	stage idle-pool
	[[ $(autopsy "$pid" | grep take_one) =~ ^\ +8\ \ sleeping\ \(condvar\)\ +take_one[^$'\n']*$ ]]
	contains "$(autopsy --all "$pid")" 'worker (idle-pool.c:'
}

@test "colour is for a terminal only, unless asked for" {
	diagnose <"$convoy" >stream
	lacks "$(ap-render stream)" $'\033'
	contains "$(ap-render --color always stream)" $'\033[1;33mThread 100'
	contains "$(TERM=xterm NO_COLOR='' script -qec 'ap-render stream' /dev/null </dev/null)" $'\033['
	lacks "$(TERM=xterm NO_COLOR=1 script -qec 'ap-render stream' /dev/null </dev/null)" $'\033['
}

@test "text from the process cannot act on a terminal" {
	hostile | ap-render --all >report
	contains "$(<report)" '\x1b[31m\x0a# e\xe2\x80\xae'
	run ! env LC_ALL=C grep -P '[^\x20-\x7e]' report
}

@test "text from the process stays text in Markdown" {
	hostile | ap-render -f markdown --all | cmark-gfm --unsafe -e table -e autolink -e strikethrough >report.html
	equal "$(grep -oE '<[a-z0-9]+' report.html | sort -u | xargs)" '<code <h1 <h2 <li <p <pre <strong <table <tbody <td <th <thead <tr <ul'
	equal "$(grep -c '<h1' report.html)" 1
	# shellcheck disable=SC2016 # backticks, as text
	contains "$(grep '<strong' report.html)" '&lt;img src=x&gt;[a](http://b)`c`*d*|'
}

@test "an unknown format or view is refused" {
	run -2 ap-render -f pdf "$convoy"
	contains "$output" "there is no format 'pdf'"
	run -2 ap-render --view nothing "$convoy"
	contains "$output" "there is no view 'nothing'"
}
