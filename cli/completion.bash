# shellcheck shell=bash
# Bash completion for cupool. Commands, flags and their values are read from its --help.

_cupool_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]#=}")
}

# Prints the lower-case words among a flag's examples, as "off zero poison".
_cupool_values() {
    tr -s ' \n' ' ' <<<"$2" | sed -n "s/.* $1 VALUE //; T; s/;.*//; s/.*For example //; s/,\| or / /gp" |
        tr -s ' ' '\n' | grep -x '[a-z][a-z-]*'
}

_cupool() {
    local cupool=${COMP_WORDS[0]/#\~/$HOME} flag=${COMP_WORDS[COMP_CWORD - 1]} help i
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _cupool_offer -W "$("$cupool" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')"
        return
    fi
    for ((i = 2; i < COMP_CWORD; i++)); do
        [ "${COMP_WORDS[i]}" = -- ] || continue
        if declare -F _command_offset >/dev/null; then
            _command_offset $((i + 1))
        elif ((i + 1 == COMP_CWORD)); then
            _cupool_offer -c
        fi
        return
    done
    help=$("$cupool" "${COMP_WORDS[1]}" --help 2>/dev/null) || return
    [ "$flag" != = ] || flag=${COMP_WORDS[COMP_CWORD - 2]}
    if [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
        _cupool_offer -W "$(sed -n 's/^  \(--[a-z-]*\).*/\1/p' <<<"$help")"
    elif [[ $flag =~ ^--[a-z-]+$ ]]; then
        _cupool_offer -W "$(_cupool_values "$flag" "$help")"
    fi
}

complete -o default -F _cupool cupool
