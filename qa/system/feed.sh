# shellcheck shell=bash
# What the tests of pmweave host, record and dump share.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# marks NAME FIRST LAST: points on the current host, numbered in the field n.
marks() {
    # shellcheck disable=SC2016 # for the inner shell to expand
    bash -c '. "$PCP_TRACE_SH"; for ((n = $2; n <= $3; n++)); do pcp_trace mark "$1" "n=$n"; done' \
        marks "$@"
}

# numbers NAME: the n of each such point in the JSON on standard input, on one line.
numbers() {
    jq -r --arg name "$1" 'select(.name == $name) | .fields.n' | paste -sd ' '
}

# count CONDITION: how many of the JSON lines on standard input meet it.
count() {
    jq -n "[inputs | select($1)] | length"
}

# has_line FILE PATTERN
has_line() {
    grep -qs -- "$2" "$1"
}

# follow FILE ARGUMENT...: a live dump into FILE, with errors in FILE.err. It returns once every
# host has been fetched from, and sets $follower.
follow() {
    local file=$1 hosts
    shift
    hosts=$(printf '%s\n' "$@" | grep -cx -- -h)
    background dump_into "$file" --json -t 50ms "$@" hinv.ncpu
    follower=$!
    wait_until has_samples_of "$hosts" "$file"
}

dump_into() {
    exec pmweave dump "${@:2}" >"$1" 2>"$1.err"
}

has_samples_of() {
    (($(grep -so '"type":"sample","host":"[^"]*"' "$2" | sort -u | wc -l) >= $1))
}

# Ends the dump as Ctrl-C would, so that it delivers all that has happened.
stop_following() {
    kill -TERM "$follower"
    wait "$follower"
}

# host_with NAME CONFIG [OPTION]...: a private host with that text as its weave.conf.
host_with() {
    printf '[process]\nscripts = no\n%b\n' "$2" >"$1.conf"
    start_host "$1" --config "$1.conf" "${@:3}"
}

# signal_pmcd SIGNAL NAME
signal_pmcd() {
    kill "-$1" "$(<"$2/pmcd.pid")"
}
