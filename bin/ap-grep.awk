#!/usr/bin/env -S -u POSIXLY_CORRECT LC_ALL=C gawk -E
# Keeps or drops whole threads. It is also the model for a stage of your own: read() and take()
# suit any filter, and finish_snapshot() is where one does its work.
#
# -E keeps gawk from reading our options, and from taking a file named a=b for an assignment.

BEGIN {
	FS = OFS = "\t"
	# Each type's columns: text, word, count, address, number or bytes, as in formats/records.def.
	# First come those that are about the thread in field 2.
	set_pairs(of_thread, "thread wttttt frame wcattct kframe wct syscall wtnnnnnn register wwn " \
		"signal wwta ref wat value wcttt owner wwt hold wwt wait wwt deadlock wcww " \
		"finding twcwttt evidence twt advice twt")
	set_pairs(other, "snapshot ctt process tttt module taattt memory tab symbol tact " \
		"map taatntct fd tctt lock wttc change wttt")
	set_pairs(long_name, "e function s state n name t tid " \
		"v invert-match i ignore-case F fixed-strings h help")

	parse_arguments()
	for (i = 1; i <= files && read(file[i]); i++)
		continue
	exit troubled ? 2 : !selected
}

function set_pairs(table, text,    word, i) {
	for (i = split(text, word, " "); i > 0; i -= 2)
		table[word[i - 1]] = word[i]
}

function complain(message) {
	gsub(/[\000-\037\177]|\302[\200-\237]/, "?", message)
	print "ap-grep: " message >"/dev/stderr"
	troubled = 1
}

# Options

function help() {
	return "usage: ap-grep [OPTION]... PATTERN [FILE]...\n\n" \
		"Keep the threads that are in a function that matches PATTERN, whole.\n" \
		"With -e, -s, -n or -t there is no PATTERN, and a thread must satisfy each that is given.\n\n" \
		"  -e, --function PATTERN  a function on its stack matches; these four may be repeated\n" \
		"  -s, --state STATE       it has this state or reason, or is idle\n" \
		"  -n, --name PATTERN      its name matches\n" \
		"  -t, --tid TID           it has this id\n" \
		"  -v, --invert-match      drop those threads, and keep the others\n" \
		"  -i, --ignore-case       in patterns\n" \
		"  -F, --fixed-strings     patterns are plain text, not regular expressions\n" \
		"  -h, --help              print this help\n" \
		"      --version           print the version\n\n" \
		"The manual is ap-grep(1)."
}

function misuse(message) {
	complain(message "; see 'ap-grep --help'")
	exit 2
}

function takes_value(name) {
	return name ~ /^(function|state|name|tid)$/
}

function next_argument(spelling) {
	if (++argument >= ARGC)
		misuse(spelling " needs a value")
	return ARGV[argument]
}

function set_option(name, value,    word, i) {
	if (name == "help" || name == "version") {
		print name == "help" ? help() : "ap-grep @VERSION@"
		exit 0
	}
	if (name == "state" || name == "tid") {
		if (!split(value, word, ","))
			misuse("--" name " needs a value")
		for (i in word)
			wanted[name][word[i]]
	} else if (takes_value(name)) {
		wanted[name][value]
	} else {
		flag[name] = 1
	}
}

function parse_long(word,    at, name) {
	at = index(word, "=")
	name = substr(word, 3, at ? at - 3 : length(word))
	if (takes_value(name))
		set_option(name, at ? substr(word, at + 1) : next_argument(word))
	else if (!at && name ~ /^(invert-match|ignore-case|fixed-strings|help|version)$/)
		set_option(name)
	else
		misuse("unknown option " word)
}

function parse_short(word,    at, letter) {
	for (at = 2; at <= length(word); at++) {
		letter = substr(word, at, 1)
		if (!(letter in long_name))
			misuse("unknown option -" letter)
		if (takes_value(long_name[letter]))
			return set_option(long_name[letter],
				at < length(word) ? substr(word, at + 1) : next_argument("-" letter))
		set_option(long_name[letter])
	}
}

# gawk dies of a bad regular expression, so another gawk tries it first.
function check_patterns(name,    pattern) {
	if (!(name in wanted) || flag["fixed-strings"])
		return
	for (pattern in wanted[name]) {
		ENVIRON["PATTERN"] = pattern
		if (pattern ~ /[[(){\\*+?]/ && system("gawk 'BEGIN { \"\" ~ ENVIRON[\"PATTERN\"] }' 2>&-"))
			misuse("'" pattern "' is not a regular expression; -F takes it as plain text")
	}
}

function parse_arguments(    word, operand, operands, only_operands, i) {
	delete wanted
	for (argument = 1; argument < ARGC; argument++) {
		word = ARGV[argument] ""
		if (only_operands || word !~ /^-./)
			operand[++operands] = word
		else if (word == "--")
			only_operands = 1
		else if (word ~ /^--/)
			parse_long(word)
		else
			parse_short(word)
	}
	if (!length(wanted) && !operands)
		misuse("give a pattern, or one of --function, --state, --name and --tid")
	if (!length(wanted))
		set_option("function", operand[++i])
	while (++i <= operands)
		file[++files] = operand[i]
	if (!files)
		file[++files] = "-"
	check_patterns("function")
	check_patterns("name")
}

# Reading

function fits(field, kind) {
	if (field == "-" || kind == "t")
		return field != "" && kind != "w"
	if (kind == "b")
		return field ~ /^([0-9a-fA-F][0-9a-fA-F])+$/
	return kind == "w" ? field != "" : \
		kind != "a" && field ~ /^[0-9]+$/ || kind != "c" && field ~ /^0x[0-9a-fA-F]+$/
}

function column_fault(kinds,    columns, i) {
	columns = length(kinds)
	if (NF <= columns)
		return "a " $1 " record has " columns " columns, but this one has " NF - 1
	for (i = 2; i <= NF; i++)
		if (i <= columns + 1 ? !fits($i, substr(kinds, i - 1, 1)) : index($i, "=") < 2)
			return "field " i " of a " $1 " record cannot be \"" substr($i, 1, 40) "\""
	if (index($0, "\\") && !/^([^\\]|\\[tnr\\]|\\x[0-9a-fA-F][0-9a-fA-F])*$/)
		return "bad escape; write a backslash as \\\\"
	return ""
}

# Why the line in $0 cannot be used, or "".
function fault() {
	if ($1 == "snapshot" && $2 + 0 > 1)
		return "this is version " $2 " of the format, and ap-grep reads up to version 1; upgrade autopsy"
	if ($1 == "snapshot" && $2 != 1)
		return "VERSION must be a number from 1 up"
	if ($1 in of_thread || $1 in other)
		return column_fault($1 in other ? other[$1] : of_thread[$1])
	if (/^\177ELF/)
		return "this is a core or a program, not a stream; give it to ap-stacks"
	if (/^(\377\376|\376\377|.\000.\000|\000.\000.)/)
		return "this is UTF-16; convert it with iconv -f UTF-16 -t UTF-8"
	if (!/^[A-Za-z][-A-Za-z0-9_.]*(\t|$)/)
		return "not a record: expected a type and a tab, found \"" substr($0, 1, 40) "\""
	return ""
}

# Adds a line to the snapshot. Returns false if it is malformed.
function take(text, where, is_unfinished,    why) {
	if (text ~ /^\357\273\277|[ \t]$/)
		gsub(/^\357\273\277|[ \t]+$/, "", text)
	if (text == "")
		return 1
	$0 = text
	if (!/^#/ && (why = fault())) {
		complain(where ": " why)
		return is_unfinished && is_open # half a line is where the stream was cut
	}
	if ($1 == "snapshot") {
		finish_snapshot()
		$0 = text
		is_open = 1
	}
	line[++lines] = text
	note()
	if ($1 == "end") {
		is_open = 0
		finish_snapshot()
	}
	return 1
}

function read(name,    path, got, text, number, part, parts, i) {
	# To gawk, a name such as /inet/tcp/0/host/80 is a connection; /./ makes it a file.
	path = name == "-" ? "/dev/stdin" : name ~ /^\// ? "/." name : "./" name
	name = name == "-" ? "standard input" : name
	while ((got = (getline text <path)) > 0) {
		sub(/\r$/, "", text)
		parts = split(text, part, "\r")
		number += !parts
		for (i = 1; i <= parts; i++)
			if (!take(part[i], name ":" ++number, RT == "" && i == parts))
				return 0
	}
	if (got < 0)
		complain(name ": " ERRNO)
	close(path)
	finish_snapshot()
	return 1
}

# The value of a tag of the record in $0, whose tags begin at that field; or "".
function tag(key, first,    i) {
	for (i = first; i <= NF; i++)
		if (index($i, key "=") == 1)
			return substr($i, length(key) + 2)
	return ""
}

function unescaped(field,    plain, at, code) {
	while ((at = index(field, "\\"))) {
		code = substr(field, at + 1, 1)
		plain = plain substr(field, 1, at - 1) \
			(code == "x" ? sprintf("%c", strtonum("0x" substr(field, at + 2, 2))) : \
			 code == "t" ? "\t" : code == "n" ? "\n" : code == "r" ? "\r" : code)
		field = substr(field, at + (code == "x" ? 4 : 2))
	}
	return plain field
}

# Choosing threads

function matches(name, field,    text, pattern, found) {
	if (!(name in wanted) || field == "-")
		return 0
	if ((name, field) in tried)
		return tried[name, field]
	text = unescaped(field)
	IGNORECASE = flag["ignore-case"]
	for (pattern in wanted[name])
		found += flag["fixed-strings"] ? pattern == "" || index(text, pattern) : text ~ pattern
	IGNORECASE = 0
	return tried[name, field] = found
}

function note_thread() {
	weight[$2] = tag("weight", 8)
	if ("state" in wanted && $5 == "-" && !unclassified++)
		complain("thread " $2 " has no state; put ap-classify before --state")
	if (matches("name", $4))
		satisfies[$2, "name"]
	if ("state" in wanted && ($5 in wanted["state"] || $6 in wanted["state"] ||
	                          "idle" in wanted["state"] && tag("idle", 8) == 1))
		satisfies[$2, "state"]
}

# Remembers what the record in $0 says of its thread.
function note() {
	if ($1 == "process")
		is_pid[$2]
	if ($1 != "thread" && $1 != "frame")
		return
	is_thread[$2]
	if ($1 == "thread")
		note_thread()
	else if (matches("function", $5 != "-" || $8 == "-" ? $5 : $8 "+" tag("offset", 9)))
		satisfies[$2, "function"]
}

function is_selected(tid,    name) {
	for (name in wanted)
		if (name == "tid" ? !(tid in wanted["tid"]) : !((tid, name) in satisfies))
			return flag["invert-match"]
	return !flag["invert-match"]
}

# Dropping what was derived from them

# Finds the cycles, findings and waiters that are gone with the threads.
function find_losses(    i) {
	for (i = 1; i <= lines; i++) {
		if (line[i] !~ /^(deadlock|finding|wait)\t/)
			continue
		$0 = line[i]
		if ($1 == "deadlock" && ($2 in dropped || $5 in dropped))
			lost["cycle", $3]
		else if ($1 == "finding" && $2 in dropped)
			lost["finding", $3]
		else if ($1 == "wait" && !($2 in dropped))
			waiters[$3] += weight[$2] == "" ? 1 : weight[$2]
	}
}

# Whether the record in $0 still holds. Each of ap-hypo's findings rests on all the threads.
function survives() {
	if (/^#/)
		return 1
	if (/\tby=ap-hypo(\t|$)/)
		return 0
	if ($1 == "lock" && $2 in waiters)
		$5 = waiters[$2]
	if ($1 == "lock")
		return $2 in waiters || tag("by", 6) != "ap-locks"
	if ($1 == "change")
		return $2 !~ /^(state|function|waiters|holder|finding)$/ && !(tag("stack", 6) in dropped)
	if ($1 == "hold" && tag("by", 5) == "ap-locks" && ($4 == "inferred" || !($3 in waiters)))
		return 0
	if ($1 == "deadlock" && ("cycle", $3) in lost)
		return 0
	if (($1 == "evidence" || $1 == "advice") && ("finding", $3) in lost)
		return 0
	# In a record of any other type, a main thread's TID may as well mean its process.
	return !($2 in dropped) || !($1 in of_thread) && ($2 in is_pid || $1 in other)
}

function write_survivors(    i, has_stage) {
	find_losses()
	for (i = 1; i <= lines; i++) {
		$0 = line[i]
		has_stage += $1 == "stage" && $2 == "ap-grep"
		if ($1 == "end" && !has_stage)
			print "stage", "ap-grep", "by=ap-grep"
		if (survives())
			print
	}
}

function warn_of_cut(    i, text) {
	troubled = 1
	for (i = 1; i <= lines; i++)
		if (line[i] ~ /^warning\t.*\twhat=stream(\t|$)/)
			return
	text = "the stream is cut: a snapshot has no end record, so threads may be missing; " \
		"check the stage or the copy that produced it"
	complain("warning: " text)
	print "warning", "ap-grep", "truncated", text, "what=stream", "by=ap-grep"
}

function finish_snapshot(    tid, i) {
	delete dropped
	for (tid in is_thread)
		if (is_selected(tid))
			selected = 1
		else
			dropped[tid]
	if (length(dropped))
		write_survivors()
	else
		for (i = 1; i <= lines; i++)
			print line[i]
	if (is_open)
		warn_of_cut()
	fflush()
	lines = is_open = 0
	delete line; delete is_thread; delete is_pid; delete satisfies; delete weight
	delete lost; delete waiters; delete tried
}
