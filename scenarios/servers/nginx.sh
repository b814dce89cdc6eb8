# shellcheck shell=bash disable=SC2034,SC2154 # stage reads target, and sets variant and pid
# An nginx worker: idle, under load, or stuck on a password file or an access log that is a FIFO.
# Debian packages: nginx-light curl

PATH=$PATH:/usr/sbin
need nginx curl
mkfifo passwords access.fifo
cat >nginx.conf <<CONF
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {}
http {
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	access_log off;
	server {
		listen unix:$PWD/nginx.sock;
		location / { return 200 fine; }
		location /private { auth_basic staff; auth_basic_user_file $PWD/passwords; }
		location /logged { access_log $PWD/access.fifo; return 200 fine; }
	}
}
CONF
launch shipper.log sh -c 'exec sleep 300 <>access.fifo'
echo "shipper $pid" >>log
launch server.log nginx -p "$PWD" -e error.log -c "$PWD/nginx.conf"
target=$pid
echo "loop $target" >>log
get=(curl --noproxy '*' -fsS --unix-socket nginx.sock)
poll "${get[@]}" http://localhost/
case $variant in
password-file)
	launch client.log "${get[@]}" -u user:secret http://localhost/private
	poll is_in_call "$target" open
	;;
access-log)
	launch client.log "${get[@]}" 'http://localhost/logged?[1-5000]'
	poll waits_in "$target" pipe
	;;
load)
	launch /dev/null "${get[@]}" --fail-early 'http://localhost/?[1-100000000]'
	poll has_computed "$target"
	;;
*) poll is_in_call "$target" epoll ;;
esac
