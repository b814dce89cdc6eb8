# shellcheck shell=bash disable=SC2034,SC2154 # stage reads target, and sets variant and pid
# memcached, idle or under load.
# Debian packages: memcached

need memcached perl
launch server.log memcached -u "$(id -un)" -s "$PWD/memcached.sock"
target=$pid
poll test -S memcached.sock
if [[ $variant == load ]]; then
	# shellcheck disable=SC2016 # perl's variables
	launch client.log perl -MIO::Socket::UNIX -e 'alarm 300; fork; my $s = IO::Socket::UNIX->new("memcached.sock");
		while (print $s "set key 0 0 1\r\nx\r\n") { <$s> or exit }'
	poll has_computed "$target"
else
	poll is_in_call "$target" epoll
fi
