# shellcheck shell=bash
# Completion for rondo. The build appends _rondo_words, from 'rondo help --bash-words'.
declare -gA _rondo_words
_rondo() {
    local word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]} command=${COMP_WORDS[1]}
    local words='' chosen='' name names
    # Bash splits --flag=value into three words.
    [[ $flag != = ]] || flag=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word != = ]] || word=''
    [[ ${_rondo_words["$command flags"]-} ]] || command+=" ${COMP_WORDS[2]-}"
    if ((COMP_CWORD == 1)) || [[ $COMP_CWORD == 2 && $command == *' '* ]]; then
        IFS=, read -ra names <<<"${_rondo_words[commands]}"
        for name in "${names[@]}"; do
            if ((COMP_CWORD == 1)); then
                [[ $words == *" ${name% *}" ]] || words+=" ${name% *}"
            elif [[ $name == "$flag "* ]]; then
                words+=" ${name#* }"
            fi
        done
    elif [[ $flag == --* && ${_rondo_words["$command $flag"]+set} ]]; then
        words=${_rondo_words["$command $flag"]}
        [[ $words == / || $word != *,* ]] || chosen=${word%,*},
    elif [[ $word != -* && ${_rondo_words["$command operands"]-} ]]; then
        words=/
    else
        words="${_rondo_words["$command flags"]-} --help"
    fi
    if [[ $words == / ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -f -- "$word")
    else
        mapfile -t COMPREPLY < <(compgen -P "$chosen" -W "$words" -- "${word#"$chosen"}")
    fi
    if [[ ${COMP_WORDS[COMP_CWORD - 1]} == --model ]]; then
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -X '!*.onnx' -- "$word")
    fi
}
complete -F _rondo rondo
