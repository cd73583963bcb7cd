# shellcheck shell=bash
# What the tests and the benchmark of kernel events share. They trace only their own processes.

LOAD=$WEAVE_BUILD/kernel_load
export LOAD

# Sets TRACEFS to a mount that only this test has, or skips.
need_tracefs() {
    need_root 'for tracefs'
    need_true_pids
    mkdir .tracefs
    unshare -m mount -t tracefs nodev .tracefs 2>.why || skip "no tracefs: $(head -n 1 .why)"
    background unshare -m sh -c 'mount -t tracefs nodev .tracefs && exec sleep 3600'
    TRACEFS=/proc/$!/root$PWD/.tracefs
    wait_until test -d "$TRACEFS/instances"
    [[ -d $TRACEFS/events/syscalls ]] || skip "tracefs has no system call events"
}

need_uprobes() {
    need_tracefs
    [[ -e $TRACEFS/uprobe_events ]] || skip "tracefs has no uprobes"
}

# record OPTION... -- COMMAND...: leaves the events in ./events.
record() {
    rm -f archive.*
    pmweave record --no-processes -q -o archive "$@" >output || return
    pmweave dump -a archive --json >events
}

# hold COMMAND...: starts it, stopped before its exec until `release`. Sets HELD to its pid.
hold() {
    rm -f gate
    mkfifo gate
    background sh -c 'read -r go <gate && exec "$@"' held "$@"
    HELD=$!
    wait_until is_held
}

is_held() {
    grep -qaz '^held$' "/proc/$HELD/cmdline" && grep -q '^State:.S' "/proc/$HELD/status"
}

release() {
    echo go >gate
    wait "$HELD"
}

# configure LINE...: a [kernel] section that follows HELD, and whatever else the lines say.
configure() {
    printf '%s\n' '[kernel]' "pids = $HELD" "$@" >kernel.conf
}

# start_tracing LINE...: a host with such a section. Sets AGENT to the agent's pid.
start_tracing() {
    configure "$@"
    start_host host --config "$PWD/kernel.conf"
    wait_until metric_is tracing weave.kernel.state
    AGENT=$(metric weave.agent.pid)
    export AGENT
}

# retrace LINE...: puts another such section in force.
retrace() {
    local reloads
    reloads=$(metric weave.agent.reloads)
    configure "$@"
    pmstore -h "$WEAVE_HOST" weave.control.reload 1 >/dev/null
    wait_until metric_is $((reloads + 1)) weave.agent.reloads
    settle
}

# kernel_hits NAME [METRIC]: a counter of kernel events.
kernel_hits() {
    metric "weave.hits.${2:-count}" "$EUID:kernel:$1"
}

# other_instance EVENT...: an instance as another tool would make it, following HELD. Sets OTHER.
other_instance() {
    local event
    OTHER=$TRACEFS/instances/weave_test_$$
    mkdir "$OTHER"
    at_exit rmdir "$OTHER"
    echo "$HELD" >"$OTHER/set_event_pid"
    echo 1 >"$OTHER/options/event-fork"
    echo mono_raw >"$OTHER/trace_clock"
    for event; do
        echo 1 >"$OTHER/events/${event/://}/enable"
    done
}

# The instances and uprobes that the agent AGENT has.
traces_of_agent() {
    find "$TRACEFS/instances/" -maxdepth 1 -name "pcp_weave_${AGENT}_*"
    [[ ! -e $TRACEFS/uprobe_events ]] || matching ":pcp_weave_${AGENT}_" "$TRACEFS/uprobe_events"
}

agent_left_nothing() {
    prints_nothing traces_of_agent
}

# shellcheck disable=SC2016 # for jq
# query PROGRAM: jq over all of ./events, which knows named(NAME) and, for times that a double
# holds exactly, start and finish.
query() {
    jq -src "$JQ_INDEX"'def named($name): map(select(.name == $name));
        def start: (.time[0:19] + "Z" | fromdate % 100000) * 1e9 + (.time[20:29] | tonumber);
        def finish: start + .duration_ns; '"$1" events
}
