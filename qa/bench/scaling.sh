# shellcheck shell=bash
# How the tools scale with ten times the spans: those of a traced loop, and the awkward shapes of
# shape_archive.c. And the agent, with ten times the spans, log files or users.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=../system/fetcher.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/fetcher.sh"

# cpu_seconds TIMES ARGUMENT...: of so many runs together. The time is bash's, because time(1) cuts
# it down to hundredths of a second.
cpu_seconds() {
    local TIMEFORMAT='%3U %3S' n
    for ((n = 0; n < $1; n++)); do
        { time pmweave "${@:2}" >/dev/null 2>errors; } 2>&1 || fail "$(<errors)"
    done >runs
    awk '{ total += $1 + $2 } END { print total }' runs
}

peak_megabytes() {
    /usr/bin/time -f %M -o peak pmweave "$@" >/dev/null
    calculate "$(<peak) / 1024"
}

# compare_sizes TOOL SHAPE ARGUMENT...: the sizes take turns of equal length, so that a change in the
# machine's speed meets both.
compare_sizes() {
    : >large.times
    : >small.times
    for _ in {1..5}; do
        cpu_seconds 10 "${@:3}" -a "small-$2" >>small.times
        cpu_seconds 1 "${@:3}" -a "large-$2" >>large.times
    done
    figure "$1, a million spans, $2: time" s "$(median <large.times)" "10 x 100,000:" \
        "$(median <small.times)" at_most 1.1
    figure "$1, a million spans, $2: memory" MB "$(peak_megabytes "${@:3}" -a "large-$2")" \
        "10 x 100,000:" "$(calculate "10 * $(peak_megabytes "${@:3}" -a "small-$2")")" at_most 1.1
}

# shellcheck disable=SC2016 # for the traced shell to expand
readonly LOOP='for ((n = 0; n < $0 / 2; n++)); do test -e "$HOME/orders/$n.csv"; : load "$n"; done'

# record_loop ARCHIVE SPANS
record_loop() {
    pmweave record -q --no-processes --packed -o "$1" bash -c "$LOOP" "$2"
}

load_spans() {
    bash -c ". \"\$PCP_TRACE_SH\"; pcp_trace on; $LOOP" "$1"
}

load_logs() {
    seq "$1" | awk '{ file = "logs/" $1 ".log"
        for (line = 0; line < 500; line++) print "request " line " served" >file
        close(file) }'
    wait_until metric_is $(($1 * 500)) weave.agent.events
}

load_users() {
    local uid
    for ((uid = 5000; uid < 5000 + $1; uid++)); do
        as_user $uid bash -c ". \"\$PCP_TRACE_SH\"; pcp_trace on; $LOOP" 2000
    done
}

# agent_cost LOAD SIZE: sets $seconds and $megabytes, for a new agent under load_LOAD.
agent_cost() {
    local agent before
    mkdir -m 755 logs host
    printf '[log all]\npath = %s/logs/*.log\n[process]\nscripts = no\n' "$PWD" >weave.conf
    start_host host --config weave.conf
    agent=$(metric weave.agent.pid) before=$(cpu_of "$agent")
    "load_$1" "$2"
    settle
    seconds=$(calculate "($(cpu_of "$agent") - $before) / 1e9") megabytes=$(private_memory_of "$agent")
    metric_is 0 weave.lost.total || fail "the agent lost events, with $2 $1"
    (($(metric weave.agent.events) > $2)) || fail "the agent saw too little of $2 $1"
    pmweave host stop "$PWD/host" >/dev/null
    rm -r logs host
}

# compare_agent LOAD SIZE
compare_agent() {
    local seconds megabytes small
    : >large.times
    : >small.times
    for _ in {1..5}; do
        agent_cost "$1" $(($2 / 10))
        calculate "10 * $seconds" >>small.times
        small=$(calculate "10 * $megabytes")
        agent_cost "$1" "$2"
        echo "$seconds" >>large.times
    done
    figure "the agent, $2 $1: time" s "$(median <large.times)" "10 x a tenth:" \
        "$(median <small.times)" at_most 1.1
    figure "the agent, $2 $1: memory" MB "$megabytes" "10 x a tenth:" "$small" at_most 1.1
}

bench() {
    local shape
    compare_agent spans 1000000
    compare_agent logs 2000
    ((EUID != 0)) || compare_agent users 200
    record_loop small-loop 100000
    record_loop large-loop 1000000
    compare_sizes dump loop dump
    compare_sizes export loop export --format chrome -o /dev/stdout
    for shape in flat names deep jobs orphans; do
        "$WEAVE_BUILD/bench/shape_archive" "small-$shape" $shape 100000
        "$WEAVE_BUILD/bench/shape_archive" "large-$shape" $shape 1000000
    done
    for shape in loop flat names deep jobs orphans; do
        compare_sizes report $shape report
        compare_sizes dashboard $shape --screenshot 200x60
    done
}
