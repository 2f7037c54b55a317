# shellcheck shell=bash
#
# Completion of sluice for bash-completion.  The commands, flags and choices are read from "sluice --help".

# "load --help" asks the server.  Without a terminal nothing can prompt, not even for the passphrase of a key.
_sluice_help() {
	setsid --wait timeout --foreground --signal=KILL 3 "${1/#\~/$HOME}" "${@:2}" --help </dev/null 2>/dev/null
}

# Remove a word's quotes without running anything in it.
_sluice_unquote() {
	xargs printf %s <<<"$1" 2>/dev/null
}

_sluice() {
	# shellcheck disable=SC2034 # _init_completion sets them.
	local cur prev words cword split
	local commands command='' connection=() flags_ended='' help value i

	_init_completion -s -n : || return
	commands=$(_sluice_help "${words[0]}" | sed -n '/^Commands:/,/^$/s/^  \([a-z]\+\).*/\1/p')
	for ((i = 1; i < cword; i++)); do
		case ${words[i]} in
		-[hpUd] | --host | --port | --username | --dbname)
			((++i == cword)) || connection+=("${words[i - 1]}" "$(_sluice_unquote "${words[i]}")")
			;;
		-[hpUd]* | --host=* | --port=* | --username=* | --dbname=*)
			connection+=("$(_sluice_unquote "${words[i]}")")
			;;
		--) flags_ended=yes ;;
		*) [[ -n $command || $'\n'$commands$'\n' != *$'\n'"${words[i]}"$'\n'* ]] || command=${words[i]} ;;
		esac
	done

	# If the server is stuck, the invalid port gets the flags that the client knows by itself.
	help=$(_sluice_help "${words[0]}" ${command:+"$command"} "${connection[@]}" ||
		_sluice_help "${words[0]}" ${command:+"$command"} --port=0)

	# If the previous word is a flag that takes a value, this is what the help calls that value.
	value=$(sed -n 's/^  \(\(-.\), \)\?\(--[a-z-]*\)=\([^ ]*\).*/\2 \4\n\3 \4/p' <<<"$help" |
		flag=$prev awk '$1 == ENVIRON["flag"] { print $2 }')

	if [[ -n $value || $split == true ]]; then
		[[ ! $value =~ ^[a-z0-9_|]+$ ]] || mapfile -t COMPREPLY < <(compgen -W "${value//|/ }" -- "$cur")
	elif [[ $cur == -* && -z $flags_ended ]]; then
		mapfile -t COMPREPLY < <(compgen -W "$(sed -n 's/^  \(-., \)\?\(--[a-z-]*=\?\).*/\2/p' <<<"$help")" -- "$cur")
		[[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
	elif [[ -z $command ]]; then
		mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$cur")
	elif [[ $help == *' FILE'* ]]; then
		_filedir
	fi
}

complete -F _sluice sluice
