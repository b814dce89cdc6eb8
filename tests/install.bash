# What the tests of installing share. Each runs the installed programs alone, away from the sources.
# shellcheck disable=SC2154 # variables from run and helpers

# The tests may themselves run under make.
unset MAKEFLAGS MAKELEVEL MFLAGS

# diagnoses DIRECTORY: the programs in it capture a deadlock, and then explain its core.
diagnoses() {
	stage deadlock -O2 -g
	env -i PATH="$1" "$1/autopsy" capture -o app.core "$pid" >/dev/null
	end_stage
	contains "$(env -i PATH="$1" "$1/autopsy" app.core)" 'Deadlock: '
}

# files DIRECTORY: all under it but directories, by their relative names.
files() {
	find "$1" ! -type d -printf '%P\n' | LC_ALL=C sort
}
