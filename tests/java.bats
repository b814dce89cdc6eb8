#!/usr/bin/env bats
# Seeing inside HotSpot. TEST_JDKS may name more JDKs, by their directories with colons between.

load helpers

setup_file() {
	command -v javac >/dev/null || skip "no JDK is installed"
	export SCENARIO_CACHE=$BATS_FILE_TMPDIR classes=$BATS_FILE_TMPDIR/java-classes
	javac -J-XX:TieredStopAtLevel=1 --release 17 -d "$classes" "$root"/scenarios/java/*.java \
		"$root"/tests/programs/java-*.java
}

# each_jdk FUNCTION ARGUMENT...: calls it with each JDK's programs first on the PATH.
each_jdk() {
	local jdks jdk
	IFS=: read -ra jdks <<<"${TEST_JDKS:-}"
	"$@"
	for jdk in "${jdks[@]}"; do
		echo "with $jdk"
		PATH=$jdk/bin:$PATH "$@"
	done
}

# start CLASS OPTION...
start() {
	rm -f log
	background java -Xmx32m -Xbatch -XX:-UsePerfData -cp "$classes" "${@:2}" "$1"
	eventually grep -q '^ready' log
}

stop() {
	kill -KILL "$pid" 2>/dev/null || true
	rm pids
}

# jstack spells a lambda's class with an address, and mangles what is not ASCII.
comparable() {
	LC_ALL=C tr -cd '\n -~' | grep -v '[$][$]Lambda' | sort -s -t: -k1,1
}

# These two print "NAME: METHOD FILE:LINE" for each frame.
our_frames() {
	awk -F'\t' '$1 == "thread" { name = $4 }
		$1 == "frame" && $8 == "[java]" { print name ": " $5, ($7 == "-" ? "-" : $6 ":" $7) }' "$@" |
		comparable
}

jstack_frames() {
	LC_ALL=C awk '/^"/ { split($0, part, "\""); name = part[2] }
		$1 == "at" {
			split($0, part, /[()]/); sub(/.*at /, "", part[1]); sub(/.*\//, "", part[2])
			print name ": " part[1], (part[2] ~ /:/ ? part[2] : "-")
		}' "$@" | comparable
}

# thread_named NAME FILE: its TID.
thread_named() {
	awk -F'\t' -v name="$1" '$1 == "thread" && $4 == name { print $2 }' "$2"
}

dump_threads() {
	jstack -J-XX:TieredStopAtLevel=1 "$pid" >expected
}

# is_as_expected FILE: the stream has jstack's frames, both locks' holder, and no gap.
is_as_expected() {
	diff <(jstack_frames expected) <(our_frames "$1")
	equal "$(column warning 4 "$1")$(grep -o 'stop=.*' "$1")" ""
	contains "$(column thread 4 "$1" | paste -sd,)" "café,wide 线程🧵"
	local holder
	holder=$(thread_named "the holder, with a long name" "$1")
	equal "$(column owner 2 "$1" | paste -sd' ')" "$holder $holder"
	equal "$(grep '^symbol.*lang=java' "$1" | cut -f5 | sort | paste -sd' ')" "Threads.lock Threads.monitor"
	contains "$(functions "$holder" "$1")" "java.lang.Thread.run call_stub"
	equal "$(grep -c 'via=scan' "$1")" 0
}

matches_jstack() {
	start Threads "$@"
	stacks -p "$pid" >stream
	dump_threads
	is_as_expected stream
	stop
}

@test "frames, names and owners are those of jstack, with C2 and G1" {
	each_jdk matches_jstack -XX:+UseG1GC -XX:-TieredCompilation -XX:CompileThreshold=2000
	contains "$(grep 'inline=1.*lang=java' stream)" Threads.middle
}

@test "with C1 and the serial collector, without class data sharing" {
	each_jdk matches_jstack -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xshare:off -Dcollections=1
	contains "$(grep 'inline=1.*lang=java' stream)" Threads.leaf
}

@test "with the interpreter and the parallel collector, without compressed pointers" {
	each_jdk matches_jstack -XX:+UseParallelGC -Xint -XX:-UseCompressedOops -XX:-UseCompressedClassPointers
}

@test "with ZGC, after it has moved objects" {
	each_jdk matches_jstack -XX:+UseZGC -XX:TieredStopAtLevel=1 -Dcollections=3
}

@test "with lightweight locking, where the JVM has it" {
	each_jdk matches_jstack -XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockExperimentalVMOptions \
		-XX:LockingMode=2 -XX:TieredStopAtLevel=1 -XX:HeapBaseMinAddress=40g
}

reads_cores() {
	start Threads -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xss256k -XX:CompressedClassSpaceSize=16m \
		-XX:ReservedCodeCacheSize=8m -XX:+UnlockDiagnosticVMOptions -XX:-DumpPrivateMappingsInCore
	dump_threads
	ap-capture -p "$pid" -o slim
	stacks slim >stream
	is_as_expected stream
	(($(stat -c %s slim) < 8 << 20))
	if has_kernel_cores; then
		dir=. abort_for_core
		stacks "$core" >stream
		is_as_expected stream
		rm "$core"
	fi
	stop
}

@test "a slim core, and a kernel's without the shared classes, give the same" {
	each_jdk reads_cores
}

# diagnoses SCENARIO:VARIANT...
diagnoses() {
	local scenario
	for scenario; do
		echo "$scenario"
		stage "java/$scenario"
		stacks -p "$pid" | diagnose >stream
		"$root/scenarios/check" "java/$scenario" "$dir" <stream
		end_stage
	done
}

@test "deadlocks are found, on monitors, locks, joins and classes" {
	each_jdk diagnoses deadlock:{locks,upgrade,join,notified,classes,monitors}
	contains "$(ap-render stream)" "stuck for good"
}

@test "a lock's slow or dead holder is named, and an idle service is healthy" {
	each_jdk diagnoses service:{reading-holder,never-unlocked,idle}
}
