# shellcheck shell=bash
# What the tests of pcp_trace share.

# shellcheck source=../lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

# script NAME [INTERPRETER]: makes an executable script of standard input.
script() {
    { echo "#!${2:-/bin/bash}" && cat; } >"$1"
    chmod +x "$1"
}

# traced_script NAME [INTERPRETER]: likewise, but it turns tracing on in its second line.
traced_script() {
    # shellcheck disable=SC2016
    { echo '. "$PCP_TRACE_SH"; pcp_trace on' && cat; } | script "$@"
}

# Runs a command with bash scripts traced unedited, as under `pmweave record`.
unedited() {
    BASH_ENV=$WEAVE_PREFIX/lib/weave/auto.bash "$@"
}

need_unforked_substitutions() {
    ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 503)) || skip "needs bash 5.3"
}

# Each event gains `path`, the names from its outermost ancestor down to its own.
fetch_events() {
    # shellcheck disable=SC2119
    recent | jq -s '(map(select(.type == "span") | {key: .id, value: .}) | from_entries) as $by_id |
        def path: ($by_id[.parent // ""] | if . then path + "/" else "" end) + (.name // "");
        map(select(.type != "sample") | .path = path) | sort_by(.time)' >events.json
}

# fetched FILTER: applies a jq filter to the array of events that were fetched last.
fetched() {
    jq -r -c "$1" events.json
}

# at PATH FILTER: applies it to each event with that path, and joins the results with spaces.
at() {
    jq -r --arg path "$1" "[.[] | select(.path == \$path) | $2 | tostring] | join(\" \")" events.json
}

has_settled() {
    fetch_events
    [[ $(fetched "any(.[]; .path == \"$1\") and all(.[]; .state != \"running\")") == true ]]
}

# await PATH: fetches until there is such an event and no span is running.
await() {
    wait_until has_settled "$1"
}

# has_state PATH STATE
has_state() {
    fetch_events
    [[ $(at "$1" .state) == "$2" ]]
}

# expect_at PATH FILTER EXPECTED
expect_at() {
    local actual
    actual=$(at "$1" "$2")
    [[ $actual == "$3" ]] || fail "line ${BASH_LINENO[0]}: $1: $2: expected <$3>, got <$actual> among:
$(fetched '.[] | "\(.path) \(.state) \(.status) \(.fields)"' | tail -n 40)"
}

# expect_run STATUS OUTPUT COMMAND...: the output includes standard error.
expect_run() {
    local status=0 output
    output=$("${@:3}" 2>&1) || status=$?
    [[ $status == "$1" && $output == "$2" ]] ||
        fail "line ${BASH_LINENO[0]}: expected $1 <$2>, got $status <$output>"
}
