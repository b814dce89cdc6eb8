# shellcheck shell=bash disable=SC2034,SC2154 # stage reads target, and sets variant and pid
# MariaDB, idle, under load, or with clients behind a table lock or a row lock.
# Debian packages: mariadb-server-core mariadb-client-core

PATH=$PATH:/usr/sbin
need mariadbd mariadb
mkdir data
launch server.log mariadbd --no-defaults --user="$(id -un)" --datadir="$PWD/data" --socket="$PWD/db.sock" \
	--skip-networking --skip-grant-tables --innodb-log-file-size=8M --innodb-lock-wait-timeout=300
target=$pid
client=(mariadb --no-defaults --socket="$PWD/db.sock" --batch --skip-column-names --unbuffered)

# session SQL: a client that runs it, and then stays connected.
session() {
	local input=input.$RANDOM.$RANDOM
	mkfifo "$input"
	# shellcheck disable=SC2016 # the inner shell's
	launch client.log sh -c 'exec "$@" <>"$0"' "$input" "${client[@]}"
	echo "$1" >"$input"
}
counts() {
	[[ $("${client[@]}" -e "SELECT COUNT(*) FROM information_schema.$2") == "$1" ]]
}

poll "${client[@]}" -e 'SELECT 1'
"${client[@]}" -e 'CREATE DATABASE shop; CREATE TABLE shop.stock (id INT PRIMARY KEY, n INT); INSERT INTO shop.stock VALUES (1, 0)'
update='UPDATE shop.stock SET n = n + 1 WHERE id = 1;'
case $variant in
table-lock) session "LOCK TABLES shop.stock WRITE; SELECT 'held';" ;;
row-lock) session "BEGIN; $update SELECT 'held';" ;;
*) session "SELECT 'held';" ;;
esac
poll grep -q held client.log
for _ in {1..8}; do
	if [[ $variant == load ]]; then
		session $'DELIMITER /\n'"BEGIN NOT ATOMIC LOOP $update END LOOP; END/"
	else
		session "$update"
	fi
done
case $variant in
table-lock) poll counts 8 "processlist WHERE state LIKE 'Waiting for table%'" ;;
row-lock) poll counts 1 "global_status WHERE variable_name = 'INNODB_ROW_LOCK_CURRENT_WAITS' AND variable_value = 8" ;;
load) poll has_computed "$target" ;;
*) poll counts 9 "processlist WHERE command = 'Sleep'" ;;
esac
