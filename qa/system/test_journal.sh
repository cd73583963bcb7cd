# shellcheck shell=bash
# The journal, in real journal files that systemd-journal-remote writes into the test's directory.

# shellcheck source=log_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/log_lib.sh"

readonly WRITER=/lib/systemd/systemd-journal-remote
sent=0 file=first

# send MESSAGE [FIELD=VALUE]...
send() {
    [[ -x $WRITER ]] || skip "needs systemd-journal-remote"
    mkdir -p journal
    sent=$((sent + 1))
    printf '%s\n' "__REALTIME_TIMESTAMP=$((1736942400 + sent))000000" \
        "__MONOTONIC_TIMESTAMP=$sent" _BOOT_ID=0123456789abcdef0123456789abcdef "MESSAGE=$1" \
        "${@:2}" '' | "$WRITER" --split-mode=none --output="journal/$file.journal" - 2>/dev/null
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
    resume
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
    resume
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
    at_exit pmweave host stop "$PWD/host"
    # The limit is that namespace's own.
    # shellcheck disable=SC2016 # for the inner shell to expand
    unshare --map-root-user sh -ec 'echo 0 >/proc/sys/user/max_inotify_instances
        pmweave host start "$PWD/host" --config weave.conf' >/dev/null
    use_host host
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
