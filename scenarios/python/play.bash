# shellcheck disable=SC2034,SC2154 # stage reads target, and sets scenarios, name, variant and pid
# Plays a variant of the scenario's Python program, with the interpreter in SCENARIO_PYTHON.
# Debian packages: python3

python=${SCENARIO_PYTHON:-/usr/bin/python3}
need "$python"
options=(-BEs)
[[ $variant != gil* ]] || options+=(-X gil=1) # for a free-threaded build
launch log "$python" "${options[@]}" "$scenarios/$name.py" "$variant"
target=$pid
poll grep -q '^ready ' log
! grep -q '^busy ' log || poll has_computed "$target"
sed -n 's/^child //p' log >>pids
target=$(sed -n 's/^target //p' log | grep . || echo "$target")
poll at_rest
