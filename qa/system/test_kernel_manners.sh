# shellcheck shell=bash
# The kernel source among others: control, privacy, privilege, and what it leaves behind.
# shellcheck disable=SC2016 # inner shells have variables of their own

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=kernel_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/kernel_lib.sh"

# With a uprobe where the kernel has them, on a copy that no other process runs.
start_tracing_much() {
    local probe=
    cp "$LOAD" program
    [[ -e $TRACEFS/uprobe_events ]] && probe=uprobe:$PWD/program:probed_sum
    start_tracing "events = spans:thread syscalls:sys_enter_getppid $probe"
    assert_equal '' "$(metric weave.kernel.error)"
    [[ $(traces_of_agent) ]] || fail "the agent has no instance"
}

settings_of() {
    (cd "$1" && head tracing_on trace_clock current_tracer set_event set_event_pid trace_options)
}

test_ctl_switches_events_on_and_off() {
    need_tracefs
    start_host host
    AGENT=$(metric weave.agent.pid)
    mkfifo turn
    hold sh -c 'while read -r count; do "$LOAD" getppid "$count"; done <>turn >rates'
    echo go >gate
    run_load() {
        echo "$2" >turn
        wait_until awk "END { exit NR != $1 }" rates
        settle
    }
    assert_equal off "$(metric weave.kernel.state)"
    ctl enable 'syscalls:sys_enter_getpp*' --pid "$HELD"
    assert_contains "$(ctl list)" syscalls:sys_enter_getppid
    run_load 1 5
    ctl enable spans:process
    ctl disable syscalls:sys_enter_getppid
    run_load 2 70
    assert_equal '5 1' "$(kernel_hits syscalls:sys_enter_getppid) $(kernel_hits process:life)"
    assert_equal 5 "$(recent -x 'name ~ "syscalls:*"' | wc -l)"

    assert_refused 1 'did you mean sched:sched_switch?' ctl enable sched:sched_swich
    assert_refused 1 'did you mean sched:sched_switch?' ctl enable shed:sched_switch
    assert_refused 1 'there are process cpu thread' ctl enable spans:threads
    assert_refused 1 'no process 4194304' ctl enable sched:sched_switch --pid 4194304
    assert_refused 1 'No such file' ctl enable "uprobe:$PWD/absent:main"
    ctl enable spans:process
    ctl enable '*'
    assert_equal '' "$(metric weave.kernel.events sched:sched_switch)"
    ctl disable '*:*'
    assert_equal 'off ' "$(metric weave.kernel.state) $(traces_of_agent)"
}

test_an_unknown_name_leaves_the_rest_working() {
    need_tracefs
    hold "$LOAD" threads 2
    start_tracing 'events = sched:sched_wakup sys_enter_getppid'
    assert_contains "$(metric weave.kernel.error)" 'did you mean sched:sched_wakeup'
    # Neither does a reload that changes something else.
    local instance
    instance=$(metric weave.kernel.instance)
    retrace 'events = sched:sched_wakup sys_enter_getppid' '[subscription all]' 'filter = pid > 0'
    assert_equal "$instance" "$(metric weave.kernel.instance)"
    release
    assert_equal "[\"worker\",$HELD,true]" \
        "$(recent | jq -c '[.fields.process, .pid, .pid != .tid]' | uniq)"
}

test_a_process_that_is_gone_does_not_mean_every_process() {
    need_tracefs
    HELD=4194304
    configure 'events = syscalls:sys_enter_getppid'
    start_host host --config "$PWD/kernel.conf"
    wait_until metric_is failed weave.kernel.state
    AGENT=$(metric weave.agent.pid)
    assert_contains "$(metric weave.kernel.error)" 'no process 4194304'
    agent_left_nothing
}

test_nothing_of_others_is_touched_and_nothing_is_left() {
    need_tracefs
    hold ./program recurse 2
    other_instance syscalls:sys_enter_write
    local top other
    top=$(settings_of "$TRACEFS") other=$(settings_of "$OTHER")
    start_tracing_much
    assert_equal "$top $other" "$(settings_of "$TRACEFS") $(settings_of "$OTHER")"
    release >/dev/null
    pmweave host stop "$PWD/host"
    assert_equal '' "$(traces_of_agent)"
    assert_equal "$top" "$(settings_of "$TRACEFS")"
    assert_equal 1 "$(grep -c 'sys_write(fd' "$OTHER/trace")"
}

has_running_span() {
    [[ $(recent -x 'reason == "S"' | jq -r .state) == *running* ]]
}

test_a_crash_is_cleaned_up_and_reported() {
    need_tracefs
    hold true
    start_tracing_much
    kill -STOP "$HELD"
    wait_until grep -q '^State:.T' "/proc/$HELD/status"
    kill -CONT "$HELD"
    wait_until has_running_span
    # Beside the running span, a wait is unfinished if the kernel left out the switch that ended it.
    local not_done
    not_done=$(events 'map(select(.type == "span" and .state != "done") | [.id, "unfinished"]) | sort')
    kill -KILL "$AGENT"
    wait_until agent_left_nothing
    pmweave host stop "$PWD/host"
    : >kernel.conf
    start_host host --config "$PWD/kernel.conf"
    recent >events
    assert_equal '["kernel",null]' "$(jq -c 'select(.type == "loss") | [.source, .count]' events)"
    assert_contains "$not_done" unfinished
    assert_equal "$not_done" \
        "$(query 'map(select(.type == "span" and .state != "done") | [.id, .state]) | sort')"
}

test_the_next_agent_cleans_up_if_the_cleaner_died_too() {
    need_tracefs
    hold true
    start_tracing_much
    local cleaner
    cleaner=$(ps -o pid= --ppid "$AGENT")
    at_exit start_and_stop_a_host
    kill -KILL "${cleaner// /}" "$AGENT"
    wait_until is_gone "$AGENT"
    wait_until cleans_up
}

start_and_stop_a_host() {
    pmweave host start "$PWD/next" >/dev/null
    (use_host next && settle)
    pmweave host stop "$PWD/next"
}

cleans_up() {
    start_and_stop_a_host
    agent_left_nothing
}

test_a_starting_agent_leaves_the_uprobes_of_a_living_one_alone() {
    need_uprobes
    hold true
    start_tracing_much
    # The kernel itself guards those that are on.
    ctl disable 'uprobe:*'
    local before
    before=$(traces_of_agent)
    start_and_stop_a_host
    assert_equal "$before" "$(traces_of_agent)"
}

test_the_time_between_two_agents_is_reported_as_a_loss() {
    need_tracefs
    hold true
    start_tracing 'events = syscalls:sys_enter_getppid'
    pmweave host stop "$PWD/host"
    local between=$EPOCHREALTIME
    start_tracing 'events = syscalls:sys_enter_getppid'
    recent >events
    assert_equal '[["kernel",null,true]]' "$(query "map([.source, .count,
        .time_ns < ${between/[.,]/}e3 and .time_ns + .duration_ns > ${between/[.,]/}e3])")"
    retrace 'events = syscalls:sys_enter_getppid' 'buffer = 1M'
    assert_equal 2 "$(recent | wc -l)" "losses after a reload"
    retrace
    assert_equal 2 "$(recent | wc -l)" "losses after tracing was switched off"
}

test_only_root_and_readers_see_kernel_events() {
    need_tracefs
    hold "$LOAD" getppid 3
    start_tracing 'events = syscalls:sys_enter_getppid' 'readers = daemon'
    release >/dev/null
    chmod 711 host
    assert_equal 3 "$(as_user 1 pmweave dump -h "$WEAVE_HOST" --recent --json | wc -l)"
    assert_equal '' "$(as_user 4321 pmweave dump -h "$WEAVE_HOST" --recent --json)"
    assert_refused 1 root as_user 1 pmweave ctl -h "$WEAVE_HOST" enable syscalls:sys_enter_read
}

test_the_agent_gives_up_its_capabilities() {
    need_tracefs
    hold true
    start_tracing_much
    local cleaner
    cleaner=$(ps -o pid= --ppid "$AGENT")
    # DAC_OVERRIDE, DAC_READ_SEARCH, FOWNER, FSETID, NET_BIND_SERVICE and LEASE. SETGID, SETUID,
    # SYS_PTRACE and PERFMON are permitted, and in effect nowhere while no process is watched.
    grep -hE '^Cap(Prm|Eff|Bnd)' "/proc/$AGENT"/task/*/status "/proc/${cleaner// /}/status" |
        while read -r set held; do
            [[ $set != CapPrm: ]] || printf -v held %x $((16#$held & ~16#40000800c0))
            assert_equal 0 $((16#$held & ~16#1000041e)) "$set"
        done
}

test_without_privilege_it_says_so_and_the_rest_works() {
    local as=()
    mkdir -m 777 home
    ((EUID == 0)) && as=(as_user 4321)
    [[ -w /sys/kernel/tracing/instances && $EUID != 0 ]] && skip "this user may use tracefs"
    cd home || return
    assert_refused 1 'kernel events need root' \
        "${as[@]}" pmweave record -o archive -k sched:sched_switch -- touch ran
    [[ ! -e ran ]]
    HELD=$$
    configure 'events = sched:sched_switch' '[log app]' "path = $PWD/app.log"
    at_exit "${as[@]}" pmweave host stop "$PWD/host"
    "${as[@]}" pmweave host start "$PWD/host" --config "$PWD/kernel.conf" >/dev/null
    use_host host
    wait_until metric_is failed weave.kernel.state
    settle
    echo hello >app.log
    assert_equal hello "$(recent | jq -r .fields.message)"
    assert_refused 1 'kernel events need root' ctl enable sched:sched_wakeup
}

test_bad_settings_are_refused_with_their_line() {
    local cause line
    while IFS='|' read -r cause line; do
        printf '[kernel]\n%s\n' "$line" >bad.conf
        assert_refused 1 "bad.conf:2: $cause" "$WEAVE_PREFIX/lib/weave/pmdaweave" -C -c bad.conf
    done <<-'END'
		pids: expected a process id|pids =
		pids: '12x' is no process id|pids = 1 12x
		filter: column|filter = fd ==
		buffer: expected 16K to 1G|buffer = 4K
		directory: expected an absolute path|directory = here
		unknown key 'evnts' in [kernel]; did you mean 'events'?|evnts = sched:*
	END
}
