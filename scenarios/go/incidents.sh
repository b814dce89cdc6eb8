# shellcheck shell=bash disable=SC2034,SC2154 # stage reads target, and sets variant and pid
# The variants of incidents.go. SCENARIO_GO names the go command, and SCENARIO_GOFLAGS adds flags.
# Debian packages: golang-go

need "${SCENARIO_GO:=go}"
read -ra go_flags <<<"${SCENARIO_GOFLAGS:-}"
[[ " $* " != *" -s "* ]] || go_flags+=('-ldflags=-s -w')

# Takes the place of the function that build_once calls for C.
build() {
	GOCACHE=${GOCACHE:-${SCENARIO_CACHE:-$PWD}/go} GOPROXY=off GOTOOLCHAIN=local CGO_ENABLED=${CGO_ENABLED:-0} \
		"$SCENARIO_GO" build "${go_flags[@]}" -o incidents "$1.go"
}

build_once "$scenarios/$name" "$SCENARIO_GO" "${CGO_ENABLED:-}" "${go_flags[@]}"
launch log ./incidents "$variant"
target=$pid
poll grep -q '^ready ' log
case $variant in
cpu | hot | *-load) poll has_computed "$pid" ;;
*) poll at_rest ;;
esac
