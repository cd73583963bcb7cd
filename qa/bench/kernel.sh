# shellcheck shell=bash
# Kernel events: reading full buffers beside tracefs_iterate_raw_events, and keeping up with a loop.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=../system/kernel_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/kernel_lib.sh"

EVENT=syscalls:sys_enter_getppid

# The nanoseconds of CPU time that the agent's threads have had.
agent_time() {
    awk '{ total += $1 } END { printf "%.0f\n", total }' "/proc/$AGENT"/task/*/schedstat
}

# race KEY PEERS_WORK CALLS: one loop fills the agent's buffer and the peer's; each then empties its
# own. Adds their events a second of CPU time to ./ours and ./theirs.
race() {
    local before counted count time
    hold taskset -c "$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)" \
        "$LOAD" getppid "$3" >/dev/null
    retrace "$1 = $EVENT" 'buffer = 64M'
    other_instance "$EVENT"
    echo 65536 >"$OTHER/buffer_size_kb"
    counted=$(kernel_hits "$EVENT")
    kill -STOP "$AGENT"
    release
    "$WEAVE_BUILD/bench/kernel_peer" "$TRACEFS" "${OTHER##*/}" "$2" >peer
    rmdir "$OTHER"
    read -r count time <peer
    assert_equal "$3" "$count" "the peer's events"
    calculate "$count / $time * 1e3" >>theirs
    before=$(agent_time)
    kill -CONT "$AGENT"
    settle
    calculate "$count / ($(agent_time) - $before) * 1e3" >>ours
    assert_equal "$3" $(($(kernel_hits "$EVENT") - counted)) "the agent's events"
}

races() {
    rm -f ours theirs
    for _ in 1 2 3; do
        race "$@"
    done
}

bench() {
    need_tracefs
    hold true
    start_tracing "count = $EVENT"
    release
    at_exit kill -CONT "$AGENT"

    races count count 2000000
    figure 'kernel events drained and counted' 'M/CPU s' "$(median <ours)" \
        tracefs_iterate_raw_events "$(median <theirs)" at_least 1.5
    races events print 1000000
    figure 'kernel events decoded and kept' 'M/CPU s' "$(median <ours)" \
        'the same with tep_print_event' "$(median <theirs)"

    local calls=20000000 counted
    hold "$LOAD" getppid "$calls" >rate
    retrace "count = $EVENT"
    counted=$(kernel_hits "$EVENT")
    release
    settle
    counted=$(($(kernel_hits "$EVENT") - counted))
    assert_equal "$calls" $((counted + $(metric weave.lost.records kernel_overrun))) 'counted + lost'
    limit "lost of a getppid loop at $(calculate "int($(<rate) / 1e5) / 10") M/s" events \
        $((calls - counted)) 0
}
