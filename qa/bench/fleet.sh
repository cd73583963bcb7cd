# shellcheck shell=bash
# What one host costs, for sizing a fleet.
# shellcheck disable=SC2016 # quoted commands are for the traced shell

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=../system/fetcher.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/fetcher.sh"

readonly WINDOW=10 RATE=100

show() {
    printf '%-46s %10.4g %s\n' "$1" "$(calculate "$3")" "$2"
}

# commands COUNT: a traced loop, whose commands have ordinary source text.
commands() {
    echo 'for ((n = 0; n < '"$1"' / 2; n++)); do test -e "$HOME/orders/$n.csv"; : load "$n"; done'
}

# measure WHAT COMMAND...: leaves the archive's growth a second in $growth.
measure() {
    local agent pmcd before size
    agent=$(metric weave.agent.pid) pmcd=$(<host/pmcd.pid) size=$(stat -c %s archive.0)
    before=("$(cpu_of "$agent")" "$(cpu_of "$pmcd")" "$(cpu_of "$logger")")
    "${@:2}"
    show "$1: agent and pmcd" "% of a core" \
        "($(cpu_of "$agent") + $(cpu_of "$pmcd") - ${before[0]} - ${before[1]}) / $WINDOW / 1e7"
    show "$1: pmlogger" "% of a core" "($(cpu_of "$logger") - ${before[2]}) / $WINDOW / 1e7"
    growth=$(calculate "($(stat -c %s archive.0) - $size) / $WINDOW")
}

steady_load() {
    bash -c '. "$PCP_TRACE_SH"; for _ in {1..'$WINDOW'}; do
        pcp_trace on; '"$(commands $RATE)"'; pcp_trace off; sleep 1; done'
    wait_until metric_is 0 weave.agent.backlog
}

one_host() {
    local idle growth
    start_host host --config "$WEAVE_PREFIX/lib/weave/weave.conf"
    run_logger archive "$WEAVE_PREFIX/lib/weave/pcp/pmlogger.config"
    measure idle sleep $WINDOW
    idle=$growth
    show "idle: archive" "MB a day" "$idle * 86400 / 1e6"
    measure "$RATE spans a second" steady_load
    show "a shell span in an archive" bytes "($growth - $idle) * $WINDOW / $(metric weave.agent.events)"
    show "the archive after xz" "of its size" "$(xz -c archive.0 | wc -c) / $(stat -c %s archive.0)"
    show "the agent's memory besides its state" MB "$(private_memory_of "$(metric weave.agent.pid)")"
    show "pmlogger's memory" MB "$(private_memory_of "$logger")"
}

bench() {
    one_host
}
