# shellcheck shell=bash
# The journal, in real journal files that systemd-journal-remote writes into the test's directory.

# shellcheck source=log_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/log_lib.sh"

readonly JOURNALD=/lib/systemd/systemd-journald
sent=0 file=first late=0 boot=0123456789abcdef0123456789abcdef

# export_entry MESSAGE [FIELD=VALUE]...: as a host that is $late seconds behind would send it.
export_entry() {
    sent=$((sent + 1))
    printf '%s\n' "__REALTIME_TIMESTAMP=$((1736942400 + sent - late))000000" \
        "__MONOTONIC_TIMESTAMP=$sent" "_BOOT_ID=$boot" "MESSAGE=$1" "${@:2}" ''
}

receive() {
    [[ -e /etc/machine-id ]] || skip 'journal files cannot be written without /etc/machine-id'
    mkdir -p journal
    systemd-journal-remote --split-mode=none --output="journal/$file.journal" - 2>/dev/null
}

# send MESSAGE [FIELD=VALUE]...
send() {
    export_entry "$@" >entry
    receive <entry
}

follow_journal() {
    start_with '[journal app]' "directory = $PWD/journal" "$@"
}

test_entries_become_events() {
    send old
    follow_journal
    send 'rows=3' PRIORITY=3 _PID=812 _COMM=import _SYSTEMD_UNIT=import.service UNIT=forged \
        TABLE=orders _CMDLINE=secret
    assert_equal '["log","app",812,"2025-01-15T12:00:02.000000000Z"]' \
        "$(each_event '[.source, .name, .pid, .time]')"
    assert_equal 'level=error message=rows=3 process=import rows=3 sent_unit=forged table=orders unit=import.service' \
        "$(each_event '.fields | to_entries | sort_by(.key)[] | "\(.key)=\(.value)"')"
    state_is following
}

test_units_and_matches_select_entries() {
    send a _SYSTEMD_UNIT=one.service PRIORITY=3
    send b _SYSTEMD_UNIT=one.service PRIORITY=6
    send c _SYSTEMD_UNIT=two.scope PRIORITY=3
    send d _SYSTEMD_UNIT=three.service PRIORITY=3
    follow_journal 'start = beginning' 'unit = one' 'unit = two.scope' 'match = PRIORITY=3'
    assert_equal 'a c' "$(messages)"
}

test_nothing_is_lost_or_repeated_across_new_files_and_a_crash() {
    follow_journal
    state_is missing
    send a
    wait_until messages_are a
    file=second send b
    assert_equal 'a b' "$(messages)"
    crash
    file=second send c
    file=third send d
    start_following
    rm journal/first.journal
    file=third send e
    assert_equal 'a b c d e' "$(messages)"
}

test_entries_that_are_vacuumed_unread_are_reported() {
    send a
    follow_journal 'start = beginning'
    crash
    send lost
    file=second send b
    rm journal/first.journal
    start_following
    assert_equal 'a b LOSS' "$(messages)"
}

test_a_new_file_is_read_in_step_with_the_old() {
    mkdir journal
    follow_journal
    state_is 'no readable journal files'
    send a
    settle
    stalled send_to_both
    assert_equal 'a b c' "$(messages)"
}

send_to_both() {
    file=second send b
    send c
}

test_new_files_are_found_without_inotify() {
    unshare --map-root-user true 2>/dev/null || skip 'needs a user namespace'
    send a
    printf '%s\n' '[journal app]' "directory = $PWD/journal" 'start = beginning' >weave.conf
    # The limit is that namespace's own.
    start_following unshare --map-root-user sh -ec 'echo 0 >/proc/sys/user/max_inotify_instances; "$@"' -
    wait_until messages_are a
    stalled send_to_both
    wait_until messages_are 'a b c'
}

test_entries_start_and_end_spans() {
    send old
    follow_journal 'start_pattern = ^Starting' 'end_pattern = ^Finished' 'span_key = job_id'
    send Starting JOB_ID=7
    send Finished JOB_ID=7
    assert_equal '["span",1000000000]' "$(each_event '[.type, .duration_ns]')"
}

send_late() {
    file=late late=100 boot=${boot//0/f} send "$1"
}

test_a_host_that_is_late_loses_nothing() {
    send old
    send_late older
    follow_journal
    send a
    settle
    send_late b
    assert_equal 'a b' "$(sorted_messages)"
    send c
    settle
    crash
    send_late d
    start_following
    assert_equal 'a b c d' "$(sorted_messages)"
}

sorted_messages() {
    messages | tr ' ' '\n' | sort | paste -sd ' '
}

test_a_vacuum_is_reported_though_the_file_that_was_read_last_stays() {
    send a
    file=user send b
    follow_journal 'start = beginning'
    crash
    send lost
    rm journal/first.journal
    file=second send c
    start_following
    assert_equal 'a b c LOSS' "$(messages)"
    crash
    start_following
    assert_equal 'a b c LOSS' "$(messages)" 'after a restart'
}

test_a_file_may_be_copied_over_while_it_is_read() {
    local agent round
    for ((round = 1; round <= 20000; round++)); do export_entry "$round"; done | receive
    mv journal/first.journal whole
    start_with '[agent]' 'memory = 256M' '[journal app]' "directory = $PWD/journal"
    agent=$(metric weave.agent.pid)
    for ((round = 0; round < 20; round++)); do
        cp whole journal/first.journal
        sleep 0.01 # for the agent to start reading
    done
    wait_until metric_is 20000 weave.log.entries app
    assert_equal "$agent" "$(metric weave.agent.pid)"
    assert_equal "$(seq -s ' ' 20000)" "$(messages)"
}

test_a_file_may_be_replaced_by_a_later_copy_or_by_another() {
    send a
    follow_journal 'start = beginning'
    mv journal/first.journal journal/away
    settle
    mv journal/away journal/first.journal
    cp journal/first.journal copy
    crash
    send b
    cp journal/first.journal copy
    start_following
    mv copy journal/first.journal
    send c
    assert_equal 'a b c' "$(messages)"

    mkdir other
    (cd other && send d)
    stalled cp other/journal/first.journal journal/first.journal
    wait_until messages_are 'a b c d LOSS'
}

# The real journald, and an agent that reads "the system's journal", in namespaces of their own.
start_journald() {
    need_root 'to run journald'
    [[ -x $JOURNALD && -e /etc/machine-id ]] || skip 'needs a machine that has systemd'
    compgen -G '/sys/fs/cgroup/*' >/dev/null || skip 'journald needs /sys/fs/cgroup to be mounted'
    mkdir -p run/systemd/journald.conf.d run/log log
    printf '%s\n' '[Journal]' ReadKMsg=no Audit= ForwardToWall=no ForwardToSyslog=no \
        SystemKeepFree=0 RuntimeKeepFree=0 >run/systemd/journald.conf.d/test.conf
    tr -d - </proc/sys/kernel/random/uuid >machine-id
    # shellcheck disable=SC2016 # for the inner shell to expand
    background unshare --mount --net sh -ec 'mount --bind run /run; mount --bind log /var/log
        mount -t tmpfs test /run/log; mount --bind machine-id /etc/machine-id; exec "$0"' $JOURNALD
    journald=$!
    wait_until test -S run/systemd/journal/dev-log
    printf '%s\n' '[journal app]' 'start = beginning' "$@" >weave.conf
    follow_beside_journald
}

follow_beside_journald() {
    start_following nsenter --mount --target "$journald"
}

# say MESSAGE: returns once journald has written it.
say() {
    logger --socket run/systemd/journal/dev-log --tag test "$1"
    wait_until grep -rqaF "MESSAGE=$1" "/proc/$journald/root/run/log" log
}

flush_journald() {
    mkdir log/journal
    kill -USR1 "$journald"
    wait_until test -e run/systemd/journal/flushed
}

rotate_journald() {
    kill -USR2 "$journald"
    wait_until compgen -G 'log/journal/*/system@*' >/dev/null
    say "$1"
}

test_journald_flushes_and_rotates_while_the_agent_runs() {
    start_journald 'match = SYSLOG_IDENTIFIER=test'
    say a-1
    wait_until messages_are a-1
    stalled eval 'say b-1; flush_journald; say c-1'
    rotate_journald d-1
    say e-1
    wait_until messages_are 'a-1 b-1 c-1 d-1 e-1'
    wait_until metric_is 1 weave.log.files app
    crash
    rm log/journal/*/system@*
    follow_beside_journald
    assert_equal 'a-1 b-1 c-1 d-1 e-1' "$(messages)"
}

test_journald_flushes_and_vacuums_while_the_agent_is_down() {
    start_journald
    say a-1
    wait_until has_said a-1
    crash
    say b-1
    flush_journald
    say c-1
    follow_beside_journald
    wait_until has_said 'a-1 b-1 c-1'
    wait_until metric_is 1 weave.log.files app
    crash
    say lost-1
    say lost-2
    rotate_journald d-1
    say e-1
    rm log/journal/*/system@*
    follow_beside_journald
    wait_until metric_is 1 weave.log.losses app
    wait_until all_is_delivered_or_lost
}

# journald may be adding an entry of its own.
all_is_delivered_or_lost() {
    [[ $(last_number) == "$(events 'map(.count // 1) | add')" ]]
}

has_said() {
    [[ $(each_event 'select(.fields.syslog_identifier == "test").fields.message') == "$1" ]]
}

# How many entries journald has written, from the header of its file.
last_number() {
    od -An -j160 -N8 -tu8 log/journal/*/system.journal | tr -d ' '
}

# The fixture has a log and a journal of two files, each with a line that 0.2 had not yet read, and
# that release's state. Bookmarks depend on the paths, which were under /var/log.
test_bookmarks_of_release_0_2_go_on() {
    need_root 'to mount'
    [[ $(printf '\1\0' | od -An -tu2) == *\ 1 ]] || skip "the state is of a little-endian host"
    (umask 077 && tar -xf "$SOURCE_ROOT/qa/fixtures/0.2/logs.tar.xz")
    local inside=(unshare --mount sh -ec 'mount --bind log /var/log; "$@"' -)
    start_following "${inside[@]}"
    assert_equal 'log-unread read-1 read-2 unread-1 unread-2' \
        "$(sorted_messages | sed 's/filler[^ ]* //g')"
    crash
    start_following "${inside[@]}"
    assert_equal 0 "$(metric weave.log.entries app)"
    assert_equal 205 "$(events length)"
}
