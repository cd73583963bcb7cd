# shellcheck shell=bash
# Bash completion for pmweave. Subcommands and options come from its --help.

_pmweave_words() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$2" -- "$1")
}

# An archive is named without the suffixes of its files.
_pmweave_archives() {
    local file
    while IFS= read -r file; do
        case $file in
        *.meta | *.meta.xz) COMPREPLY+=("${file%.meta*}") ;;
        *.index | *.[0-9] | *.[0-9].xz) ;;
        *) COMPREPLY+=("$file") ;;
        esac
    done < <(compgen -f -- "$1")
    compopt -o filenames 2>/dev/null
}

_pmweave() {
    local word=$2 previous=$3 subcommands subcommand=
    subcommands=$("$1" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z]*\)  .*/\1/p')
    ((COMP_CWORD > 1)) && grep -qxF -- "${COMP_WORDS[1]}" <<<"$subcommands" &&
        subcommand=${COMP_WORDS[1]}
    COMPREPLY=()
    case $previous in
    -a | --archive | --diff) _pmweave_archives "$word" ;;
    -h | --host) _pmweave_words "$word" "$(compgen -A hostname)" ;;
    --format) _pmweave_words "$word" "chrome otlp ctf2 slog2 otf2 pmchart" ;;
    --preload) _pmweave_words "$word" "hip io malloc mpi pthread side" ;;
    --run) _pmweave_words "$word" "last slowest failed" ;;
    host) _pmweave_words "$word" "start stop env" ;;
    ctl) _pmweave_words "$word" "list enable disable count" ;;
    --) mapfile -t COMPREPLY < <(compgen -c -- "$word") ;;
    *)
        if [[ $word == -* ]]; then
            _pmweave_words "$word" "$("$1" ${subcommand:+"$subcommand"} --help 2>/dev/null |
                sed -n 's/^  \(-., \|    \)\(--[a-z-]*\).*/\2/p')"
        elif ((COMP_CWORD == 1)); then
            _pmweave_words "$word" "$subcommands"
        fi
        ;;
    esac
}

complete -o default -F _pmweave pmweave
