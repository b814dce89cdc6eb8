# shellcheck shell=bash disable=SC2154 # stage sets scenarios
# shellcheck source=scenarios/java/java.bash
. "$scenarios/java/java.bash"
need java
[[ $(java --version) == *" 21"[.\ ]* ]] || need "Java 21"
run_java Virtual
