# shellcheck shell=bash disable=SC2034,SC2154 # stage reads target, and sets scenarios, variant and pid
# A worker of gunicorn or uvicorn. The variant is the kind of worker, and the path that clients ask for.
# Debian packages: gunicorn uvicorn python3-flask curl

need gunicorn uvicorn curl
/usr/bin/python3 -c 'import flask' 2>/dev/null || need python3-flask
export PYTHONPATH=$scenarios/python PYTHONDONTWRITEBYTECODE=1
ask=(curl -sf --noproxy '*' --unix-socket web.sock)
clients=1
case $variant in
sync-*) launch log gunicorn --timeout 300 -b unix:web.sock web:wsgi ;;
threads-*)
	clients=4
	launch log gunicorn --threads "$clients" -b unix:web.sock web:wsgi
	;;
*) launch log uvicorn --lifespan off --loop "${variant%-*}" --uds web.sock web:asgi ;;
esac
poll "${ask[@]}" http://localhost/
target=$(sed -n 's/^target //p' log)
[[ $target == "$pid" ]] || echo "$target" >>pids

has_handlers() {
	(($(grep -c '^handler ' log) == clients))
}

if [[ $variant != *-idle ]]; then
	for _ in $(seq "$clients"); do
		launch client.log "${ask[@]}" "http://localhost/${variant#*-}"
	done
	poll has_handlers
fi
poll at_rest
