# shellcheck shell=bash disable=SC2154 # stage sets scenarios
# shellcheck source=scenarios/python/play.bash
. "$scenarios/python/play.bash"
