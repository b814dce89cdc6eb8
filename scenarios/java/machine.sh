# shellcheck shell=bash disable=SC2154 # stage sets scenarios
# shellcheck source=scenarios/java/java.bash
. "$scenarios/java/java.bash"
run_java Machine -XX:+UseSerialGC
