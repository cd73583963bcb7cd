# shellcheck shell=bash
# Markers beside LTTng-UST, each with its consumer running. Only passes that lose nothing count.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

PASSES=9 HITS=200000 STREAM_SECONDS=2

# LTTng's daemons keep their sockets in /run when root runs them, and else in LTTNG_HOME.
bench() {
    if ((EUID == 0)) && [[ -z ${1-} ]]; then
        # shellcheck disable=SC2016 # for the inner shell
        exec unshare -m bash -c 'mount -t tmpfs none /run && mount -t tmpfs none /dev/shm &&
            . "$1" && enter_test && bench inside' _ "${BASH_SOURCE[0]}"
    fi
    export LTTNG_HOME=$PWD
    background lttng-sessiond --no-kernel --quiet
    wait_until lttng --no-sessiond --quiet list 2>/dev/null

    local target=0.333
    [[ $(</sys/devices/system/clocksource/clocksource0/current_clocksource) == tsc ]] && target=0.143
    start_memory_host
    compare_marker "two integers, one thread" integers 1 at_most "$target"
    compare_marker "two integers, two threads" integers 2 at_most "$target"
    compare_marker "printf style, one thread" printf 1 at_most "$target"
    compare_marker "printf style, two threads" printf 2 at_most "$target"
    # As LTTng-UST always does. Where the clock source is slower, both pay the same more.
    WEAVE_NO_TSC=1 compare_marker "two integers, by clock_gettime" integers 1 at_most 0.333
    WEAVE_NO_TSC=1 compare_marker "printf style, by clock_gettime" printf 1 at_most 0.333
    HITS=100000000 compare_marker "disabled (equal to within 10%)" disabled 1 at_most 1.1
    pmweave host stop "$host"
    compare_streams 1 "one thread"
    compare_streams 2 "two threads"
}

# As `pmweave record` and a system's agent have it, the rings are in memory.
start_memory_host() {
    host=$(mktemp -d /dev/shm/weave-bench.XXXXXX)
    at_exit rm -rf "$host"
    at_exit pmweave host stop "$host"
    printf '[markers]\ndisable = bench.disabled\n' >weave.conf
    pmweave host start "$host" --config weave.conf >/dev/null
    eval "$(pmweave host env "$host")"
}

# 64 MiB of buffers for each CPU, where Weave has as much for all.
lttng_begin() {
    rm -rf trace
    lttng create bench --output trace
    lttng enable-channel --userspace --subbuf-size 4M --num-subbuf 16 channel
    lttng enable-event --userspace --channel channel 'bench:integers,lttng_ust_tracef:*'
    lttng start
} >/dev/null

lttng_lost() {
    lttng list bench | awk '/Discarded events:/ { lost += $3 } END { print lost + 0 }'
}

# Waits until the agent has read everything.
weave_lost() {
    settle
    metric weave.lost.total
}

# pass TRACER QUESTIONS ANSWERS: prints the cost of one pass, if it lost nothing.
pass() {
    local before cost
    before=$("$1_lost")
    echo >&"$2"
    read -r cost <&"$3"
    if [[ $("$1_lost") == "$before" ]]; then echo "$cost"; fi
}

# compare_marker WHAT STYLE THREADS at_most RATIO: the passes alternate, after two to warm up.
compare_marker() {
    local round to_ours from_ours to_theirs from_theirs pids=()
    lttng_begin
    rm -f ./*.in ./*.out ours theirs
    mkfifo {ours,theirs}.{in,out}
    "$WEAVE_BUILD/markers/marker_loop" "$2" "$3" "$HITS" <ours.in >ours.out &
    pids+=($!)
    "$WEAVE_BUILD/markers/marker_loop_lttng" "$2" "$3" "$HITS" <theirs.in >theirs.out &
    pids+=($!)
    exec {to_ours}>ours.in {from_ours}<ours.out {to_theirs}>theirs.in {from_theirs}<theirs.out
    for ((round = -2; round < PASSES; round++)); do
        ((round)) || truncate -s 0 ours theirs
        pass weave "$to_ours" "$from_ours" >>ours
        pass lttng "$to_theirs" "$from_theirs" >>theirs
    done
    exec {to_ours}>&- {from_ours}<&- {to_theirs}>&- {from_theirs}<&-
    wait "${pids[@]}"
    lttng destroy bench >/dev/null
    [[ -s ours && -s theirs ]] || fail "$1: every pass lost events"
    figure "$1" ns "$(median <ours)" LTTng-UST "$(median <theirs)" "${@:4}"
}

# Each of these takes THREADS HITS RATE, and makes so many hits in all, with two random integers.
# If none is lost, it prints the rate from the first hit to the last write, and the bytes an event.

stream_to_archive() {
    local count
    rm -f archive.*
    echo | pmweave record -q --no-processes "${RECORD_OPTIONS[@]}" -o archive -- \
        "$WEAVE_BUILD/markers/marker_loop" random "$1" $(($2 / $1)) "$3" >started 2>errors
    count=$(pmweave query -a archive --json \
        "select count(*) as n from points where name = 'bench.integers'" 2>/dev/null | jq .n)
    ((count != $2)) || rate_and_size "$2" archive.*
}

stream_to_lttng() {
    lttng_begin
    echo | "$WEAVE_BUILD/markers/marker_loop_lttng" random "$1" $(($2 / $1)) "$3" >started
    lttng stop >/dev/null
    (($(lttng_lost))) || rate_and_size "$2" trace
    lttng destroy bench >/dev/null
}

# rate_and_size HITS PATH...
rate_and_size() {
    find "${@:2}" -type f -printf '%T@ %s\n' | awk -v hits="$1" -v started="$(<started)" '
        { bytes += $2; if ($1 > last) last = $1 }
        END { print hits / (last - started) / 1e6, bytes / hits }'
}

# best_stream FUNCTION THREADS: raises the rate, each time for STREAM_SECONDS, until events are lost
# or the threads can go no faster.
best_stream() {
    local rate best="0 0" outcome
    for rate in 4 6 8 10 12 15 18 22 27 33 40; do
        outcome=$("$1" "$2" $((rate * 1000000 * STREAM_SECONDS)) "${rate}e6")
        [[ $outcome ]] || break
        [[ $(calculate "(${outcome% *} > ${best% *})") == 0 ]] || best=$outcome
        [[ $(calculate "(${outcome% *} < 0.75 * $rate)") == 0 ]] || break
    done
    [[ $best != "0 0" ]] || fail "$1 lost events at the lowest rate"
    echo "$best"
}

# compare_streams THREADS WHAT
compare_streams() {
    local ours theirs option RECORD_OPTIONS
    theirs=$(best_stream stream_to_lttng "$1")
    for option in "" --packed; do
        RECORD_OPTIONS=(${option:+"$option"})
        ours=$(best_stream stream_to_archive "$1")
        figure "lossless to disk, $2${option:+, $option}" M/s "${ours% *}" LTTng-UST "${theirs% *}" at_least 1
        figure "size on disk, $2${option:+, $option}" B/event "${ours#* }" LTTng-UST "${theirs#* }" at_most 1
    done
}
