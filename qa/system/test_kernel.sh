# shellcheck shell=bash
# Kernel events on the real kernel: what is found, and that it is right.
# shellcheck disable=SC2016 # jq and inner shells have variables of their own

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=kernel_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/kernel_lib.sh"

test_record_finds_each_exec_of_the_command_and_no_other() {
    need_tracefs
    background sh -c 'while sleep 0.01; do :; done'
    record -k sched:sched_process_exec -- sh -c \
        'for i in $(seq 25); do /bin/true; (/bin/true &); done | cat'
    assert_equal '{"cat":1,"seq":1,"sh":1,"true":50}' \
        "$(query 'group_by(.fields.process) | map({(.[0].fields.process): length}) | add')"
    assert_equal '[["point","kernel","sched:sched_process_exec",true]]' \
        "$(query 'map([.type, .source, .name, .pid == .fields.pid]) | unique')"
}

test_system_calls_have_their_arguments_and_become_spans() {
    need_tracefs
    record -k 'syscalls:sys_*_pwrite64' -- "$LOAD" write 1000
    local expected
    expected=$(jq -nc '[range(1; 1001) | if . % 5 > 0 then [9, . % 8, 100 * ., . % 8, 0]
        else [4294967295, . % 8, 100 * ., -9, 9] end]')
    assert_equal "$expected" \
        "$(query 'named("syscall:pwrite64") | map([(.fields | .fd, .count, .pos, .ret), .status])')"
    assert_equal '[1000,1000,3000]' "$(query '[(named("syscalls:sys_enter_pwrite64"),
        named("syscalls:sys_exit_pwrite64"), .) | length]')"
    assert_equal '[["count","cpu","fd","pos","process"]]' \
        "$(query 'named("syscalls:sys_enter_pwrite64") | map(.fields | keys) | unique')"
}

test_pointers_and_data_are_shown_when_asked_for() {
    need_tracefs
    hold "$LOAD" write 7
    start_tracing 'events = syscalls:sys_enter_pwrite64 kmem:kmalloc' 'pointers = yes'
    release
    recent >events
    assert_equal '["0x"]' "$(query 'map(.fields | (.buf // .ptr)[:2]) | unique')"
    assert_equal true "$(query 'named("kmem:kmalloc") | any(.fields.call_site[:4] == "0xff")')"

    hold "$LOAD" write 7
    retrace 'events = syscalls:sys_enter_pwrite64 kmem:kmalloc' 'data = yes'
    release
    recent -x "pid == $HELD" >events
    assert_equal '[null]' "$(query 'map(.fields | .ptr, .call_site) | unique')"
    assert_contains "$(query 'named("kmem:kmalloc") | map(.fields.gfp_flags)')" GFP_KERNEL
    # Only recent kernels keep what was written.
    if grep -q __buf_val "$TRACEFS/events/syscalls/sys_enter_pwrite64/format"; then
        assert_contains "$(query 'last(.[].fields.buf | values)')" 68756e74657232
    fi
}

test_events_agree_with_the_kernels_own_text() {
    need_tracefs
    hold sh -c 'sleep 0.05; /bin/true; kill -CHLD $$'
    local events=(sched:sched_process_exec sched:sched_switch signal:signal_generate)
    start_tracing "events = ${events[*]}" 'pairing = no'
    other_instance "${events[@]}"
    release
    recent >events
    # Both begin at the exec, and the last switch may still be on its way.
    local cut='/^[0-9]* [0-9]* sched_process_exec/,/sig=17 .* code=0 /p'
    sed -En 's/^.*-([0-9]+) +\[0*([0-9]+)\] [^ ]+ +[0-9.]+: /\1 \2 /p' "$OTHER/trace" |
        sed 's/ res=.*//' | sed -n "$cut" | sed '/code=0 /q' >theirs
    query '.[] | "\(.tid // 0) \(.fields.cpu) \(.name | sub(".*:"; "")): " + (.fields |
        if .filename then "filename=\(.filename) pid=\(.pid) old_pid=\(.old_pid)"
        elif .sig then "sig=\(.sig) errno=\(.errno) code=\(.code) comm=\(.comm) pid=\(.pid) grp=\(.group)"
        else "prev_comm=\(.prev_comm) prev_pid=\(.prev_pid) prev_prio=\(.prev_prio) " +
            "prev_state=\(.prev_state) ==> next_comm=\(.next_comm) next_pid=\(.next_pid) " +
            "next_prio=\(.next_prio)" end)' | sed -n "$cut" | sed '/code=0 /q' >ours
    assert_equal 3 "$(grep -c sched_process_exec theirs)"
    assert_contains "$(<theirs)" 'prev_state=S ==>'
    # Each instance looks and stamps for itself. So a zombie may be reaped between the two, and
    # events on two CPUs at one moment may swap.
    sed -i 's/prev_state=X /prev_state=Z /' theirs ours
    diff <(sort theirs) <(sort ours)
}

test_a_system_call_lies_inside_the_marker_span_that_made_it() {
    need_tracefs
    record -k 'syscalls:sys_*_getppid' -- "$LOAD" mark 500
    assert_equal '[500,[true]]' "$(query '[named("call"), named("syscall:getppid") | sort_by(start)]
        | transpose | [length, (map(.[0].tid == .[1].tid and (.[0] | start) <= (.[1] | start) and
            (.[1] | finish) <= (.[0] | finish)) | unique)]')"
}

test_stamps_are_right_in_a_time_namespace() {
    need_tracefs
    unshare -T --monotonic 5000 true 2>/dev/null || skip "no time namespaces"
    unshare -T -f --monotonic 5000 pmweave record --no-processes -q -o archive -k syscalls:sys_enter_getppid -- \
        "$LOAD" mark 1
    pmweave dump -a archive --json >events
    assert_equal true "$(query 'named("call")[0] as $span | named("syscalls:sys_enter_getppid")[0]
        | start >= ($span | start) and start <= ($span | finish)')"
}

test_threads_have_states_and_processes_a_tree() {
    need_tracefs
    record -k spans:thread -k spans:process -k spans:cpu -- \
        sh -c '"$LOAD" work 200; "$LOAD" threads 3; true'
    assert_equal '["span"]' "$(query 'map(.type) | unique')"
    assert_equal '["kernel_load","kernel_load"]' "$(query 'named("process:life") |
        map(select(.fields.process == "sh"))[0].id as $sh | map(select(.parent == $sh).fields.process)')"
    assert_equal '[3,6]' "$(query 'named("thread:running") | [(map(.pid), map(.tid)) | unique | length]')" \
        "processes and threads that ran, in $(query 'sort_by(start) | map("\(.tid) \(.name)")[-40:]')"
    # No gap and no overlap, and at least the time that the program asked for.
    assert_equal '[[0],true,true,true]' "$(query 'named("work")[0].tid as $tid | map(select(.tid == $tid)) |
        def total($name): named($name) | map(.duration_ns) | add;
        [(map(select(.name[:7] == "thread:")) | sort_by(start, .duration_ns) | [.[:-1], .[1:]] |
            transpose | map((.[1] | start) - (.[0] | finish)) | unique),
        total("thread:running") > 190e6, total("thread:blocked") > 100e6,
        total("thread:running") == total("cpu:busy")]')"
}

test_the_report_and_the_dashboard_show_where_a_script_waited() {
    need_tracefs
    printf '%s\n' '#!/bin/bash' 'nap() { sleep 0.2; }' nap >job.sh
    chmod +x job.sh
    record -k spans:thread -k spans:process -- ./job.sh
    pmweave report -a archive | grep -A 1 ' nap$' | grep -E 'on CPU .*blocked [0-9]'
    pmweave -a archive --screenshot 120x40 >screen
    assert_contains "$(<screen)" " sleep $(query 'named("process:life") | max_by(start).pid')"
}

test_a_long_call_is_seen_while_it_runs_and_counted_when_it_ends() {
    need_tracefs
    mkfifo input
    hold sh -c 'read -r line <input'
    start_tracing 'events = spans:syscall'
    echo go >gate
    wait_until metric_is 1 weave.hits.running 0:kernel:syscall:openat
    wait_until has_running_open
    echo line >input
    wait "$HELD"
    recent >events
    assert_equal '["done"]' "$(query 'map(.state) | unique')"
    assert_equal "$(query 'named("syscall:openat") | "\(length) \(map(.duration_ns) | max)"')" \
        "$(kernel_hits syscall:openat) $(kernel_hits syscall:openat max)"
    assert_equal syscall:exit_group "$(query 'max_by(start).name')"
}

has_running_open() {
    [[ $(recent -x 'name == "syscall:openat" && duration > 100ms' | jq -r .state) == *running* ]]
}

test_trace_marker_text_is_an_event() {
    need_tracefs
    hold sh -c 'printf "step \"1\"\n" >"$(cat instance)/trace_marker"'
    start_tracing 'events = ftrace:print'
    metric weave.kernel.instance >instance
    echo 'not followed' >"$(<instance)/trace_marker"
    release
    recent >events
    assert_equal "[[\"ftrace:print\",$HELD,\"step \\\"1\\\"\"]]" \
        "$(query 'map([.name, .pid, .fields.message])')"
}

test_overruns_are_counted_exactly() {
    need_tracefs
    hold sh -c 'for i in 1 2 3; do "$LOAD" write 30000; done'
    start_tracing 'events = syscalls:sys_enter_pwrite64' 'buffer = 64K'
    at_exit kill -CONT "$AGENT"
    kill -STOP "$AGENT"
    release
    kill -CONT "$AGENT"
    # And with the agent reading while the buffer overflows.
    hold "$LOAD" write 110000
    pmweave ctl -h "$WEAVE_HOST" enable syscalls:sys_enter_pwrite64 --pid "$HELD"
    release
    recent -x 'pos <= 0' >events
    local lost
    lost=$(query 'if all(.cause == "kernel overrun" and .duration_ns > 0) then map(.count) | add
        else . end')
    ((lost > 0))
    assert_equal 200000 $((lost + $(kernel_hits syscalls:sys_enter_pwrite64)))
    assert_equal "$lost" "$(metric weave.lost.records kernel_overrun)"
}

test_counted_events_stay_out_of_the_history() {
    need_tracefs
    hold sh -c '"$LOAD" write 20000'
    start_tracing 'count = syscalls:sys_*_pwrite64' \
        'filter = name ~ "*exit*" || pos =~ "^[1-3]00$"'
    release
    assert_equal '' "$(recent)"
    assert_equal '20000 3' "$(kernel_hits syscalls:sys_exit_pwrite64) $(kernel_hits syscalls:sys_enter_pwrite64)"
}

test_filters_give_the_same_in_the_kernel_as_outside() {
    need_tracefs
    ln -s /bin/true 9lives
    ln -s /bin/true $'caf\351'
    local work='"$LOAD" write 40; ./9lives; ./caf*; sh -c :; true' filter pushed before count
    local wanted='events = syscalls:sys_*_pwrite64 sched:sched_process_exec sched:sched_process_fork'
    local plain='map([.name, (.fields | del(.cpu, .pid, .old_pid, .parent_pid, .child_pid))])'
    hold sh -c "$work"
    start_tracing "$wanted" 'pairing = no'
    release
    local all=$HELD since
    since=$(recent | jq -s length)
    recent | jq -r .pid | sort -u | sed 's/.*/pid == &/' | paste -sd '|' | sed 's/|/ || /g' >pids
    # The first word says whether the kernel can do all of the work.
    while read -r pushed filter; do
        hold sh -c "$work"
        before=$(metric weave.kernel.records)
        retrace "$wanted" 'pairing = no' "filter = $filter"
        release
        recent -x "($(<pids)) && ($filter)" | grep -v '"type":"loss"' >events
        query "$plain" >expected
        count=$(query length)
        recent | jq -sc "map(select(.type != \"loss\")) | sort_by(.time) | .[$since:][]" >events
        since=$((since + count))
        assert_equal "$(<expected)" "$(query "$plain")" "$filter (against process $all)"
        ((count > 0)) || fail "nothing passes $filter"
        # Besides, threads are born, renamed and end: 14 records.
        [[ $pushed == no ]] ||
            assert_equal $((count + 14)) $(($(metric weave.kernel.records) - before)) "$filter"
    done <<-'END'
		yes count == 3 || ret < 0 && ret != -1
		yes !(count < 6) && name != "syscalls:sys_exit_pwrite64" && source == "kernel"
		yes filename == "./9lives" || (pos >= 3900 && tid > 0 && cpu >= 0)
		no fd == 4294967295 && count > -1 || fd > 5000000000
		no filename ~ "*e9" || parent_comm ~ "*h" || process == "9lives"
		no !(filename ~ "*s") && !(pos =~ "00$") && !(ret == "3") && !(duration > 0)
	END
}

test_rules_from_the_configuration_make_spans() {
    need_tracefs
    hold "$LOAD" write 10
    start_tracing 'events = spans:slow' 'filter = status == 0' '[pair slow]' \
        'start = syscalls:sys_enter_pwrite64 if count >= 4' 'end = syscalls:sys_exit_pwrite64' \
        'name = write:{count}' 'lane = file {fd}' 'status = {ret:errno}'
    release
    recent >events
    assert_equal '["write:4 file 9","write:6 file 9","write:7 file 9"]' \
        "$(query 'map("\(.name) \(.fields.lane)")')"
    assert_equal 1 "$(kernel_hits write:6)"
}
