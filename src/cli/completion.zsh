#compdef sluice
#
# Completion of sluice for zsh.  The commands, flags and choices are read from "sluice --help".

# "load --help" asks the server.  Without a terminal nothing can prompt, not even for the passphrase of a key.
_sluice_help() {
	setsid --wait timeout --foreground --signal=KILL 3 ${${(Q)words[1]}/#\~/$HOME} "$@" --help </dev/null 2>/dev/null
}

local -a commands connection specs match mbegin mend
local command help line letter flag value meaning argument i MATCH MBEGIN MEND

for line in ${(f)"$(_sluice_help | sed -n '/^Commands:/,/^$/p')"}; do
	[[ $line == (#b)'  '([a-z]##)*'  '([^\ ]*) ]] && commands+=("$match[1]:$match[2]")
done

for ((i = 2; i < CURRENT; i++)); do
	case $words[i] in
	-[hpUd] | --(host|port|username|dbname)) ((++i == CURRENT)) || connection+=($words[i-1] "${(Q)words[i]}") ;;
	-[hpUd]* | --(host|port|username|dbname)=*) connection+=("${(Q)words[i]}") ;;
	*) [[ -z $command && -n ${(M)commands:#$words[i]:*} ]] && command=$words[i] ;;
	esac
done

# If the server is stuck, the invalid port gets the flags that the client knows by itself.
help=$(_sluice_help $command "${connection[@]}" || _sluice_help $command --port=0)

# The meaning of a long flag stands on the next line.
help=${help//$'\n'    /  }

for line in ${(f)help}; do
	[[ $line == (#b)'  '(-?', '|)(--[a-z-]##)(=[^\ ]##|)' '##(*) ]] || continue
	letter=${match[1]%, } flag=$match[2] value=${match[3]#=} meaning=$match[4] argument=
	meaning="[${meaning//(#m)[\[\]\\]/\\$MATCH}]"
	[[ -n $value ]] && argument=":$value: "
	[[ $value == [a-z0-9_\|]## ]] && argument=":value:(${value//\|/ })"
	specs+=("*$flag${value:+=}$meaning$argument")
	[[ -n $letter ]] && specs+=("*$letter${value:++}$meaning$argument")
done

[[ $help == *' FILE'* ]] && specs+=('*:file:_files')
_arguments -S $specs '1:command:{_describe command commands}'
