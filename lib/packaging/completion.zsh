
_autopsy_operand() {
	local -a kinds
	(( $operands[(I)file] )) && kinds+=('files:file:_files')
	(( $operands[(I)pid] )) && [[ $PREFIX == [0-9]* ]] && kinds+=('processes:process:_pids')
	[[ $tool == autopsy && $#line -le 1 ]] && kinds+=('verbs:verb:{_describe verb verbs}')
	_alternative $kinds
}

_autopsy() {
	local tool=$service
	local -a specifications operands verbs tool_verbs line
	_autopsy_tables $tool
	if [[ $tool == autopsy ]] && (( CURRENT > 2 && $tool_verbs[(Ie)$words[2]] )); then
		tool=ap-$words[2]
		shift words
		(( CURRENT-- ))
		_autopsy_tables $tool
	fi
	if (( $operands[(I)command] )); then
		_arguments -s -S $specifications '(-)1:command:_command_names -e' '*::argument:_normal'
	elif (( $#operands )); then
		_arguments -s -S $specifications '*: :_autopsy_operand'
	else
		_arguments -s -S $specifications
	fi
}

_autopsy "$@"
