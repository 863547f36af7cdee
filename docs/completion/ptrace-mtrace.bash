# Bash completion for ptrace-mtrace. It needs the bash-completion package.
# shellcheck shell=bash

_ptrace_mtrace_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

_ptrace_mtrace() {
    # shellcheck disable=SC2034 # _init_completion sets them all.
    local cur prev words cword split
    _init_completion -s || return

    local flags='--breakpoint-only --no-agent --check-accesses --layout --no-follow --no-leak-check --force --log --pages --help --version'
    local valued='--attach --duration --watch --min-size --allocator --output --format --metric
        --top --depth --interval --suppressions --leak-exit-code --record --read --base
        --only-program --fail-on --write-suppressions --focus --hide'

    # From PROGRAM on, the line is that program's. COMP_WORDS has each = as a word of its own.
    local i
    for ((i = 1; i <= COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- && $i -lt $COMP_CWORD ]]; then
            _command_offset $((i + 1))
            return
        elif [[ ${COMP_WORDS[i]} != -* ]]; then
            _command_offset "$i"
            return
        elif [[ ${COMP_WORDS[i + 1]-} != = &&
            " -p -o $valued " == *[[:space:]]"${COMP_WORDS[i]}"[[:space:]]* ]]; then
            ((i++))
        fi
        while [[ ${COMP_WORDS[i + 1]-} == = ]]; do
            ((i += 2))
        done
    done

    [[ $prev == --log && $split == true ]] && prev=--output
    case $prev in
    -p | --attach) _pids ;;
    --only-program) _filedir ;;
    -o | --output | --suppressions | --write-suppressions | --record | --read | --base) _filedir ;;
    --format) _ptrace_mtrace_offer 'text json html pprof folded ctf heaptrack mtrace' ;;
    --metric)
        _ptrace_mtrace_offer 'allocated allocations peak live live-blocks lost lost-blocks
            loads stores'
        ;;
    --fail-on)
        mapfile -t COMPREPLY < <(compgen -P "${cur%"${cur##*,}"}" \
            -W 'leak new-leak misuse growth peak=' -- "${cur##*,}")
        compopt -o nospace
        ;;
    --allocator)
        _ptrace_mtrace_offer 'malloc= calloc= realloc= free='
        compopt -o nospace
        ;;
    *) [[ $cur == -* ]] && _ptrace_mtrace_offer "$flags $valued" ;;
    esac
}

complete -F _ptrace_mtrace ptrace-mtrace
