# shellcheck shell=bash disable=SC2034,SC2154 # stage reads target, and sets variant and pid
# redis, idle, under load, or with its loop blocked by a sleep or a script.
# Debian packages: redis-server redis-tools

need redis-server redis-cli redis-benchmark
launch server.log redis-server --port 0 --unixsocket redis.sock --save '' --enable-debug-command yes --io-threads 2
target=$pid
poll redis-cli -s redis.sock set greeting hello
case $variant in
sleep)
	echo "loop $target" >>log
	launch client.log redis-cli -s redis.sock debug sleep 300
	poll is_in_call "$target" nanosleep
	;;
script)
	echo "busy-loop $target" >>log
	launch client.log redis-cli -s redis.sock eval 'while true do end' 0
	poll has_computed "$target"
	;;
load)
	launch client.log redis-benchmark -s redis.sock -q -l -t set,get
	poll has_computed "$target"
	;;
*) poll is_in_call "$target" epoll ;;
esac
