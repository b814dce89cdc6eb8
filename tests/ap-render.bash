# Streams for the tests of the output formats.
# shellcheck disable=SC2154 # streams.bash sets convoy

# A name full of what means something to a terminal, Markdown, HTML, XML, DOT, JSON or a flame graph
# tool, as a stream spells it.
# shellcheck disable=SC2016 # backticks, as text
hostile_name='<img src=x>[a](http://b)`c`*d*|\x1b[31m\n# e\xe2\x80\xae www.f.org "];\\N</script><script>alert(1)</script><!--]]>&lt;\xff\xef\xbf\xbf é 7'

# The convoy, with that name in every place that a report shows.
hostile() {
	name=$hostile_name awk '{
		for (rest = $0; match(rest, /request_queue_mutex|disk_write|storage.c|worker|convoy.core|server/);) {
			printf "%s%s", substr(rest, 1, RSTART - 1), ENVIRON["name"]
			rest = substr(rest, RSTART + RLENGTH)
		}
		print rest
	}' "$convoy" | diagnose
}

# Reads "COUNT STATE OUTER;...;INNER" lines, where STATE may be idle, and prints a snapshot with
# those threads. The arguments are its tags.
threads_in() {
	awk -v OFS='\t' -v tags="$*" '
		BEGIN {
			gsub(/ /, "\t", tags)
			print "snapshot", 1, "-", "-" (tags ? "\t" tags : "")
			print "process", 1, "-", "app", "-"
		}
		{
			depth = split($3, calls, ";")
			for (i = 0; i < $1; i++) {
				print "thread", ++tid, 1, "t" tid, $2 == "idle" ? "sleeping\t-\t-\tidle=1" : $2 "\t-\t-"
				for (d = 0; d < depth; d++)
					print "frame", tid, d, "-", calls[depth - d], "-", "-", "app"
			}
		}
		END { print "end" }'
}

# Ten threads in a few functions.
shop() {
	threads_in "$@" <<-'STACKS'
		5 idle main;pool;rest
		3 blocked main;serve;book
		2 running main;serve;price
	STACKS
}

# chain COUNT: each thread waits for the next, and the last sleeps.
chain() {
	seq $(($1 - 1)) | awk '{ print $1, $1 + 1 }' | wait_graph "$1" | diagnose
}

# maze COUNT: threads whose stacks all differ.
maze() {
	seq "$1" | awk '{ print 1, "blocked", "main;hall_" $1 % 7 ";room_" $1 % 101 ";seat_" $1 }' | threads_in
}
