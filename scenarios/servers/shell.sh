# shellcheck shell=bash disable=SC2034,SC2154 # stage reads target, and sets variant and pid
# Shell commands: "seq | cat | sleep", where the cause is two pipes away, and two flock commands.
# Debian packages: coreutils util-linux

if [[ $variant == pipeline ]]; then
	mkfifo first second
	launch /dev/null sh -c 'exec sleep 300 <second'
	echo "culprit $pid" >>log
	launch /dev/null sh -c 'exec cat <first >second'
	relay=$pid
	launch /dev/null sh -c 'exec seq 1000000000 >first'
	poll waits_in "$relay" pipe_write
	poll waits_in "$pid" pipe_write
else
	launch /dev/null flock --no-fork job.lock sleep 300
	echo "culprit $pid" >>log
	poll is_in_call "$pid" nanosleep
	launch /dev/null flock job.lock true
	poll is_in_call "$pid" flock
fi
target=$pid
poll at_rest
