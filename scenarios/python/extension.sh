# shellcheck shell=bash disable=SC2154 # stage sets scenarios
cc "$@" -shared -fPIC -o extension.so "$scenarios/python/extension.c"
# shellcheck source=scenarios/python/play.bash
. "$scenarios/python/play.bash"
