# shellcheck shell=bash disable=SC2034,SC2154 # stage reads target, and sets variant and pid
# A PostgreSQL backend: idle, under load, behind a lock, or waiting for a standby that is absent.
# Debian packages: postgresql

PATH=$PATH:$(compgen -G '/usr/lib/postgresql/*/bin' | sort -V | tail -n 1 || true)
need initdb postgres psql
as_user=()
if ((EUID == 0)); then # it refuses to run as root
	chmod 777 .
	as_user=(setpriv --reuid nobody --regid nogroup --clear-groups)
fi
"${as_user[@]}" initdb --no-sync -A trust -U admin data >server.log
launch server.log "${as_user[@]}" postgres -D data -k "$PWD" -c listen_addresses= -c fsync=off -c autovacuum=off \
	-c shared_memory_type=mmap -c dynamic_shared_memory_type=mmap -c synchronous_standby_names=absent -c synchronous_commit=local
postmaster=$pid
client=(psql -X -q -A -t -h "$PWD" -U admin postgres)

# session NAME SQL: a client that runs it, and then stays connected.
session() {
	mkfifo "$1.input"
	# shellcheck disable=SC2016 # the inner shell's
	PGAPPNAME=$1 launch client.log sh -c 'exec "$@" <>"$0"' "$1.input" "${client[@]}"
	echo "$2" >"$1.input"
}
find_backend() {
	target=$("${client[@]}" -c "SELECT pid FROM pg_stat_activity WHERE application_name = '$1' AND $2")
	[[ $target ]]
}

poll "${client[@]}" -c 'CREATE TABLE stock (id int PRIMARY KEY, n int); INSERT INTO stock VALUES (1, 0)'
update='UPDATE stock SET n = n + 1;'
case $variant in
lock)
	session holder "BEGIN; $update"
	poll find_backend holder "state = 'idle in transaction' AND backend_xid IS NOT NULL"
	session victim "$update"
	poll find_backend victim "wait_event_type = 'Lock'"
	;;
standby)
	session victim "SET synchronous_commit = on; $update"
	poll find_backend victim "wait_event = 'SyncRep'"
	;;
load)
	session victim "DO \$\$ BEGIN LOOP $update COMMIT; END LOOP; END \$\$;"
	poll find_backend victim "state = 'active'"
	;;
*)
	session victim "$update"
	poll find_backend victim "state = 'idle' AND query LIKE 'UPDATE%'"
	;;
esac
[[ $variant == load ]] || poll is_in_call "$target" epoll
echo "backend $target" >>log
pgrep -P "$postmaster" >>pids
