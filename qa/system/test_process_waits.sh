# shellcheck shell=bash disable=SC2016 # scripts are given in single quotes
# What processes wait for, as a live host shows it, and who may see that.

# shellcheck source=process_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/process_lib.sh"

test_every_wait_has_its_object_and_holder() {
    local level
    for level in sampled exact; do
        use_level "$level"
        start_ordinary_host
        check_every_wait
        metric_is "$level" weave.process.level
    done
}

test_a_wait_for_the_disk_names_the_file() {
    [[ $(stat -f -c %T .) == @(ext*|xfs|btrfs) ]] || skip "the test's directory is on no disk"
    use_level sampled
    start_ordinary_host
    background "${ORDINARY[@]}" python3 -c 'import os
file = os.open("data", os.O_WRONLY | os.O_CREAT | os.O_SYNC)
while True: os.pwrite(file, bytes(8 << 20), 0)'
    wait_until test -e data
    ctl enable process:tree --pid $!
    wait_until has_event ".name == \"wait:disk\" and .fields.object == \"$PWD/data\""
}

test_a_sleep_is_no_wait_for_a_child() {
    use_level sampled
    watch_job perl -e 'fork or exec "true"; select undef, undef, undef, 0.5'
    # On a busy machine the fork itself may be seen as a wait for the child.
    assert_equal '"wait:sleep"' \
        "$(of_job 'map(select(.name == ("wait:sleep", "wait:child"))) | max_by(.time_ns).name | tojson')"
}

test_a_sleep_goes_on_after_a_stop() {
    local sleeper
    use_level sampled
    start_ordinary_host
    background "${ORDINARY[@]}" sleep 1000
    sleeper=$!
    wait_until grep -qx sleep "/proc/$sleeper/comm"
    ctl enable process:tree --pid "$sleeper"
    wait_until has_event '.name == "wait:sleep"'
    kill -STOP "$sleeper"
    wait_until has_event '.name == "wait:stopped"'
    kill -CONT "$sleeper"
    wait_until has_event '.name == "wait:stopped" and .state == "done"'
    wait_until has_event '.name == "wait:sleep" and .state == "running"'
}

test_a_starved_process_names_its_rival() {
    local cpu rival
    use_level sampled
    start_ordinary_host
    cpu=$(cut -d ' ' -f 39 /proc/self/stat)
    background "${ORDINARY[@]}" taskset -c "$cpu" process_load spin 60000
    rival=$!
    background "${ORDINARY[@]}" taskset -c "$cpu" process_load spin 60000
    wait_until grep -qx process_load "/proc/$!/comm"
    ctl enable process:tree --pid $!
    wait_until has_starved $! "$rival"
    wait_until has_counted "$!:process_load"
}

# A wait names one rival, and a busy machine has others, so each try is a new wait.
has_starved() {
    sleep 1
    kill -STOP "$1" && sleep 0.2 && kill -CONT "$1"
    has_event ".name == \"wait:starved\" and .fields.holder_pid == $2"
}

has_counted() {
    local cpu
    cpu=$(metric weave.process.cpu "$1") && ((${cpu:-0} > 0))
}

test_a_script_is_watched_whenever_it_has_tracing_on() {
    use_level sampled
    start_ordinary_host
    mkfifo -m 666 first second
    cat >job.sh <<'END'
. "$PCP_TRACE_SH"
pcp_trace on; dash -c 'cat first; :'; pcp_trace off
sleep 0.3
pcp_trace on; dash -c 'cat second; :'; pcp_trace off
END
    background "${ORDINARY[@]}" bash job.sh
    wait_until has_event '.name == "wait:pipe" and .fields.object == "first"'
    : >first
    wait_until has_event '.name == "wait:pipe" and .fields.object == "second"'
    : >second
    wait $!
}

test_a_script_of_another_host_is_left_to_it() {
    use_level sampled
    at_exit "${ORDINARY[@]}" pmweave host stop "$PWD/other"
    "${ORDINARY[@]}" pmweave host start "$PWD/other" >/dev/null
    start_ordinary_host
    mkfifo -m 666 there here
    echo '. "$PCP_TRACE_SH"; pcp_trace on; dash -c "cat $1; :"; :' >step.sh
    background "${ORDINARY[@]}" bash -c '. "$PCP_TRACE_SH"; pcp_trace on
        WEAVE_DIR=$PWD/other/rings bash step.sh there & bash step.sh here; wait'
    (use_host other && wait_until has_event '.name == "wait:pipe" and .fields.object == "there"')
    wait_until has_event '.name == "wait:pipe" and .fields.object == "here"'
    : >there
    : >here
    wait $!
    wait_until has_event '.name == "cat" and .state == "done"'
    assert_equal '["cat here"]' "$(events 'map(select(.name == "cat").fields.command) | unique')"
}

test_each_holder_of_a_lock_has_a_wait() {
    local first second
    use_level sampled
    start_ordinary_host
    : >table
    background "${ORDINARY[@]}" flock -Fs table sleep 1000
    first=$!
    wait_until grep -qx sleep "/proc/$first/comm"
    background "${ORDINARY[@]}" flock table true
    wait_until grep -qx flock "/proc/$!/comm"
    ctl enable process:tree --pid $!
    wait_until has_event ".name == \"wait:lock\" and .fields.holder_pid == $first"
    background "${ORDINARY[@]}" flock -Fs table sleep 1000
    second=$!
    wait_until grep -qx sleep "/proc/$second/comm"
    kill "$first"
    wait_until has_event ".name == \"wait:lock\" and .fields.holder_pid == $second"
    assert_equal "[$first,$second]" "$(events 'map(select(.name == "wait:lock")) |
        sort_by(.time_ns) | map(.fields.holder_pid // empty) | [first, last]')"
}

# The agent is root's, in a mount namespace whose /proc has the options $1. A user's script there
# waits for a lock of root's, and then runs a program that becomes root.
watch_another_user() {
    need_root "to be two users"
    prints_nothing matching nosuid <(findmnt -no OPTIONS -T .) ||
        skip "the test's directory is mounted nosuid"
    use_level exact
    install -m 4755 /bin/cat privileged
    mkfifo -m 666 go secret_name
    : >table
    background flock table cat go
    HOLDER=$!
    wait_until pgrep -P "$HOLDER" -x cat
    at_exit pmweave host stop "$PWD/host"
    unshare --mount sh -c 'mount -t proc -o "$1" proc /proc &&
        setpriv --groups 0 pmweave host start "$PWD/host"' sh "$1" >/dev/null
    use_host host
    chmod 755 host
    chmod 1777 "$WEAVE_DIR"
    background "${ORDINARY[@]}" bash -c '. "$PCP_TRACE_SH"; pcp_trace on
        dash -c "flock table true; ./privileged secret_name; sleep 1000"; :'
    at_exit end_family $!
    wait_until has_event '.name == "wait:lock" and .uid == 4321'
    LOCK=$(events '.[] | select(.name == "wait:lock").fields | [.object, .holder]')
    : >go
    wait_until has_event '.name == "wait:child" and .state == "running" and
        .fields.holder != "flock"'
    sleep 0.3
    RELEASED=$(date +%s%N)
    : >secret_name
    wait_until has_event '.name == "sleep"'
    assert_lacks "$(events 'map(select(.source == "process"))')" secret_name
    assert_equal '[4321]' "$(events 'map(.uid) | unique')"
    assert_equal true "$(events "map(select(.source == \"process\" and .state == \"done\" and
        (.name | test(\"^wait|flock|true\") | not)) | .time_ns + .duration_ns > $RELEASED) |
        . == [true]")" "the end of the privileged program"
}

end_family() {
    local child
    for child in $(pgrep -P "$1"); do
        end_family "$child"
    done
    kill "$1"
}

test_roots_agent_tells_a_user_only_what_proc_would() {
    watch_another_user hidepid=0
    assert_equal "[\"$PWD/table\",\"cat\"]" "$LOCK"
}

test_roots_agent_respects_hidepid() {
    watch_another_user hidepid=2
    assert_equal "[\"$PWD/table\",null]" "$LOCK"
}
