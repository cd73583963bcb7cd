# shellcheck shell=bash
# Lines that are still on disk wait there for a slow client.

# shellcheck source=log_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/log_lib.sh"

# follow_slowly LINE...: a host with a small history, and a client that is stopped.
follow_slowly() {
    start_with '[agent]' 'memory = 8M' 'wait = yes' "$@"
    background pmweave dump -h "$WEAVE_HOST" --json >got
    client=$!
    wait_until client_has_started
    kill -STOP "$client"
}

client_has_started() {
    echo start >>logs/app.log
    [[ -s got ]]
}

# burst FIRST LAST
burst() {
    seq -f 'line %.0f' "$1" "$2" >>logs/app.log
}

is_held_up() {
    (($(metric weave.log.backlog app) > $1))
}

# resume_client LAST: sets `lines` to their numbers, and `losses`.
resume_client() {
    kill -CONT "$client"
    wait_until grep -q "\"line $1\"" got
    end_process "$client" || true
    awk -F '"message":"line ' 'NF > 1 { print $2 + 0 }' got >lines
    losses=$(matching -c '"type":"loss"' got)
}

test_a_log_is_rotated_in_each_way_while_it_waits() {
    mkdir logs
    follow_slowly '[log app]' "path = $PWD/logs/app.log"
    burst 1 100000
    wait_until is_held_up 100000
    rm logs/app.log
    burst 100001 110000
    wait_until metric_is 2 weave.log.files app
    mv logs/app.log logs/app.log.2
    burst 110001 120000
    wait_until metric_is 3 weave.log.files app
    cp logs/app.log logs/app.log.1
    : >logs/app.log
    wait_until metric_is 4 weave.log.files app
    burst 120001 130000
    is_held_up 100000
    resume_client 130000
    seq 130000 | cmp - lines
    assert_equal 0 "$losses"
}

test_a_truncation_that_takes_waiting_lines_is_reported() {
    mkdir logs
    follow_slowly '[log app]' "path = $PWD/logs/app.log"
    burst 1 100000
    wait_until is_held_up 100000
    : >logs/app.log
    wait_until metric_is 1 weave.log.losses app
    burst 200001 300000
    wait_until is_held_up 1000000
    : >logs/app.log
    wait_until metric_is 2 weave.log.losses app
    burst 400000 400000
    resume_client 400000
    assert_equal 2 "$losses"
}

test_the_journal_waits_though_its_file_is_deleted() {
    mkdir logs journal
    follow_slowly '[log start]' "path = $PWD/logs/app.log" '[journal app]' "directory = $PWD/journal"
    seq 60000 | awk '{ print "__REALTIME_TIMESTAMP=17369424" sprintf("%08d", $1)
        print "_BOOT_ID=0123456789abcdef0123456789abcdef\nMESSAGE=line " $1 "\n" }' |
        systemd-journal-remote --split-mode=none --output=made.journal - 2>/dev/null
    mv made.journal journal
    wait_until metric_is 1 weave.log.files app
    rm journal/made.journal
    (($(metric weave.log.entries app) < 60000)) || fail 'it did not wait'
    resume_client 60000
    seq 60000 | cmp - lines
    assert_equal 0 "$losses"
}

test_a_recording_ends_after_the_last_of_a_burst() {
    : >app.log
    pmweave record -q -o archive --log app.log \
        sh -c "seq -f 'INFO request %.0f served from the cache in a few milliseconds' 500000 >app.log"
    assert_equal '500000 0' "$(dump archive | awk '/"message":"INFO request/ { lines++ }
        /"type":"loss"/ { losses++ } END { print lines, losses + 0 }')"
}
