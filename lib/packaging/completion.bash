
# shellcheck shell=bash disable=SC2154 # the tables come from completion.awk

_autopsy_add() {
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$current")
}

# Readline itself completes the names of files best, with their quoting, ~ and variables.
# _autopsy_offer KIND [CHOICE]...
_autopsy_offer() {
	case $1 in
	file) compopt -o default ;;
	directory) compopt -o dirnames ;;
	command) compopt -o default && _autopsy_add -c ;;
	pid) _autopsy_add -W "$(cd /proc && compgen -G '[0-9]*')" ;;
	word) _autopsy_add -W "${*:2}" ;;
	esac
}

# The operands of ap-run, from the word at this index on.
_autopsy_command() {
	if declare -F _command_offset >/dev/null; then
		_command_offset "$1"
	elif (($1 == COMP_CWORD)); then
		_autopsy_offer command
	else
		_autopsy_offer file
	fi
}

_autopsy_operand() {
	local kinds=${_autopsy_operands[$tool]}
	[[ $kinds == *file* ]] || _autopsy_add -W "${_autopsy_options[$tool]}"
	[[ $kinds == *file* ]] && _autopsy_offer file
	[[ $kinds == *pid* && $current == [0-9]* ]] && _autopsy_offer pid
	[[ $tool == autopsy && ! $first_operand ]] && _autopsy_add -W "$_autopsy_verbs"
	if ((${#COMPREPLY[@]})) && [[ $kinds == *file* ]]; then # readline then adds none
		compopt -o filenames
		_autopsy_add -f
	fi
}

_autopsy() {
	local tool=${1##*/} current=$2 i word takes='' first_operand='' has_options=yes
	COMPREPLY=()
	for ((i = 1; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		if [[ $word == [=:] ]]; then # bash makes a word of these, so a value goes on after it
			takes=${takes:-word}
		elif [[ $takes ]]; then
			takes=
		elif [[ $has_options && $word == -- ]]; then
			has_options=
		elif [[ $has_options && $word == -?* ]]; then
			takes=${_autopsy_takes[$tool $word]-}
		elif [[ $tool == autopsy && ! $first_operand && " $_autopsy_tool_verbs " == *" $word "* ]]; then
			tool=ap-$word
		else
			first_operand=${first_operand:-$i}
			[[ ${_autopsy_operands[$tool]} == *command* ]] && has_options=''
		fi
	done

	if [[ ${_autopsy_operands[$tool]} == *command* && $first_operand ]]; then
		_autopsy_command "$first_operand"
	elif [[ $takes ]]; then
		# shellcheck disable=SC2086 # a kind and its choices
		_autopsy_offer $takes
	elif [[ $has_options && $current == -* ]]; then
		_autopsy_add -W "${_autopsy_options[$tool]}"
	elif [[ ${_autopsy_operands[$tool]} == *command* ]]; then
		_autopsy_command "$COMP_CWORD"
	else
		_autopsy_operand
	fi
	return 0
}

complete -F _autopsy "${!_autopsy_options[@]}"
