# Completion for highwater(1). Commands and options come from --help, so none can be missed.

_highwater_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@")
}

_highwater_jobs() {
    timeout 2 squeue --me --noheader --states=running --format=%i 2>/dev/null
}

_highwater() {
    local cur prev words cword split
    _init_completion -s || return

    if ((cword == 1)); then
        _highwater_offer -W "--help --version $("$1" --help |
            sed -n '/^Subcommands:/I,$s/^  \([a-z][a-z]*\) .*/\1/p')" -- "$cur"
        return
    fi

    # After run's own options comes another command, which has a completion of its own.
    local command=${words[1]} usage value at=2
    if [[ $command == run ]]; then
        while [[ $at -lt $COMP_CWORD && ${COMP_WORDS[at]} == -* ]]; do
            [[ ${COMP_WORDS[at]} == -o || ${COMP_WORDS[at]} == --output ]] && ((at++))
            [[ ${COMP_WORDS[at]} == = ]] && ((at++))
            ((at++))
        done
        if [[ $at -lt $COMP_CWORD || ($at -eq $COMP_CWORD && $cur != -*) ]]; then
            _command_offset "$at"
            return
        fi
    fi

    usage=$("$1" "$command" --help 2>/dev/null | sed '/^Examples:/,$d')
    value=$(awk -v option="$prev" '
        $1 ~ /^-/ { sub(/, +/, ",") }
        $1 ~ /^-/ && index("," $1 ",", "," option ",") && $2 ~ /^[A-Z][A-Z]+$/ { print $2 }
    ' <<<"$usage")

    case $command:$value in
    waste:FORMAT) _highwater_offer -W 'text json csv html' -- "$cur" ;;
    waste:GROUP) _highwater_offer -W 'user account partition name' -- "$cur" ;;
    waste:RESOURCE) _highwater_offer -W 'memory cpu gpu' -- "$cur" ;;
    show:FORMAT) _highwater_offer -W 'text json env' -- "$cur" ;;
    advise:FORMAT) _highwater_offer -W 'text json snakemake nextflow' -- "$cur" ;;
    *:FORMAT) _highwater_offer -W 'text json' -- "$cur" ;;
    show:SOURCE) _filedir; _highwater_offer -W 'node history accounting' -- "$cur" ;;
    *:SOURCE) _filedir; _highwater_offer -W 'node history' -- "$cur" ;;
    *:AXIS) _highwater_offer -W 'jobs time' -- "$cur" ;;
    *:USER) _highwater_offer -u -- "$cur" ;;
    *:FOLDER) _filedir -d ;;
    *:FILE) _filedir ;;
    *:?*) ;;
    *)
        [[ $split == true ]] && return
        if [[ $cur != -* && $command =~ ^(show|plot|advise)$ ]]; then
            _filedir json
            _highwater_offer -W "$(_highwater_jobs)" -- "$cur"
        else
            _highwater_offer -W "$(sed -n 's/^ *\(-., *\)\?\(--[a-z-]*\).*/\2/p' <<<"$usage")" \
                -- "$cur"
        fi
        ;;
    esac
}

complete -F _highwater highwater
