# shellcheck shell=bash
# No line is lost or repeated when a log is rotated, whatever the agent is doing meanwhile.

# shellcheck source=log_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/log_lib.sh"

# follow_log [GLOB]: logs/app.log, with the line "a" read.
follow_log() {
    mkdir logs
    start_with '[log app]' "path = $PWD/logs/${1:-app.log}"
    write a
    settle
}

write() {
    printf '%s\n' "$@" >>logs/app.log
}

# rotate DIRECTIVE...
rotate() {
    printf '%s\n' "$PWD/logs/app.log {" 'rotate 9' "$@" '}' >logrotate.conf
    chmod 644 logrotate.conf
    chmod 755 logs
    logrotate --force --state logrotate.state logrotate.conf
}

# For copies that the agent did not see being made, of which it cannot know that they are whole.
lines() {
    each_event '.fields.message // empty'
}

test_the_old_descriptor_is_read_after_a_rename() {
    follow_log
    exec 7>>logs/app.log
    mv logs/app.log logs/app.log.1
    write b
    settle
    sleep 1 # the pause is the input
    echo c >&7
    assert_equal 'a b c' "$(messages)"
    assert_equal 1 "$(metric weave.log.rotations app)"
}

test_a_deleted_file_is_read_until_its_writer_closes_it() {
    mkdir logs
    write a
    start_with '[log app]' "path = $PWD/logs/app.log" 'start = beginning' 'rotate_wait = 1ms'
    exec 7>>logs/app.log
    rm logs/app.log
    wait_until state_is missing
    sleep 1.5 # the pause is the input
    printf 'b\nunended' >&7
    exec 7>&-
    wait_until metric_is 0 weave.log.files app
    write c
    assert_equal 'a b unended c' "$(messages)"
}

test_a_finished_rotation_is_not_read_again() {
    follow_log
    rotate create
    write b
    settle
    wait_until metric_is 1 weave.log.files app
    down rotate create compress delaycompress
    write c
    assert_equal 'a b c' "$(messages)"
}

# rotate_twice WORD DIRECTIVE...: the last line takes the file past where it was read to.
rotate_twice() {
    write "$1-1"
    rotate "${@:2}"
    write "$1-2"
    rotate "${@:2}"
    write "$1-3" "$1-4" "$1-5"
}

# check_rotations GLOB DIRECTIVE...: with the agent running, stopped and dead.
check_rotations() {
    local expected=a way
    follow_log "$1"
    for way in settling stalled down; do
        "$way" rotate_twice "$way" "${@:2}"
        expected+=$(printf " $way-%s" 1 2 3 4 5)
        assert_equal "$expected" "$(lines)" "$way"
    done
    down true
    assert_equal "$expected" "$(lines)" "after a restart"
    [[ $2 == copytruncate ]] || assert_lacks "$(messages)" LOSS
}

settling() {
    "$@"
    settle
}

test_renaming() {
    check_rotations app.log create
}

test_renaming_within_the_glob() {
    check_rotations 'app*' create
}

test_copying_and_truncating() {
    check_rotations app.log copytruncate
}

test_copying_and_truncating_within_the_glob() {
    check_rotations 'app*' copytruncate
}

test_a_copy_is_not_read_while_it_waits_for_the_truncation() {
    follow_log '*.log'
    cp logs/app.log logs/app-20250115.log
    settle
    write b
    assert_equal 'a b' "$(messages)"
    : >logs/app.log
    write c
    assert_equal 'a b c' "$(messages)"
}

test_a_log_that_starts_like_a_copy_is_read_once_it_differs() {
    follow_log '*.log'
    echo a >logs/app-2.log
    assert_equal a "$(messages)"
    echo b >>logs/app-2.log
    wait_until messages_are 'a a b'
}

test_a_copy_may_be_shorter_than_what_was_seen_of_its_original() {
    mkdir logs
    start_with '[log app]' "path = $PWD/logs/app.log" 'line_wait = 1h' 'join = indented' 'join_wait = 1h'
    write a
    settle
    cp logs/app.log logs/app.log.1
    write ' lost'
    settle
    stalled truncate -s 0 logs/app.log
    settle
    pmstore -h "$WEAVE_HOST" weave.control.flush 1 >/dev/null
    assert_equal 'a LOSS' "$(messages)"
}

# The join keeps "b" seen and unread, as it is for a moment in any log.
test_what_was_read_is_not_read_again_in_a_short_copy() {
    mkdir logs
    start_with '[log app]' "path = $PWD/logs/app.log" 'line_wait = 1h' 'join = indented' 'join_wait = 1h'
    write a b
    settle
    cp logs/app.log logs/app.log.1
    write ' lost'
    settle
    stalled eval 'touch logs/app.log.1; : >logs/app.log'
    settle
    pmstore -h "$WEAVE_HOST" weave.control.flush 1 >/dev/null
    assert_equal 'a b LOSS' "$(messages)"
}

copy_twice_slowly() {
    write b
    cp logs/app.log logs/app.log-20250115
    write c
    sleep 3.1 # the pause is the input
    cp logs/app.log logs/app.log-20250116
}

test_short_copies_made_far_apart_and_unseen_are_no_loss() {
    follow_log
    stalled copy_twice_slowly
    assert_equal 'a b c' "$(messages)"
}

test_a_run_that_writes_the_same_lines_is_no_copy() {
    follow_log
    down eval 'rotate create; write a; sleep 0.02; rotate create; write a'
    assert_equal 'a a a' "$(messages)"
}

test_lines_that_come_and_go_in_an_empty_log_are_reported() {
    mkdir logs
    : >logs/app.log
    start_with '[log app]' "path = $PWD/logs/app.log"
    sleep 0.02 # file times are coarse
    stalled touch logs/app.log
    settle
    sleep 0.02
    stalled eval ': >logs/app.log'
    settle
    down true
    assert_equal '' "$(messages)"
    stalled eval 'write lost; : >logs/app.log'
    assert_equal LOSS "$(messages)"
    down eval 'write lost; : >logs/app.log'
    assert_equal 'LOSS LOSS' "$(messages)"
}

# NFS refuses a lease as if the file had a writer.
test_a_rotated_file_is_closed_where_no_lease_is_granted() {
    mkdir logs
    write a
    printf '%s\n' '[log app]' "path = $PWD/logs/app.log" 'start = beginning' 'rotate_wait = 1ms' \
        >weave.conf
    start_following "$WEAVE_BUILD/refuse_leases"
    mv logs/app.log logs/app.log.1
    wait_until metric_is 0 weave.log.files app
    echo b >>logs/app.log.1 # as from another host
    wait_until messages_are 'a b'
    wait_until metric_is 0 weave.log.files app
    down rm logs/app.log.1
    assert_equal 'a b' "$(messages)"
}

test_a_file_that_overlayfs_copies_up_is_the_same_file() {
    need_root 'to mount'
    mkdir lower upper work logs
    echo a >lower/one.log
    echo b >lower/two.log
    sleep 0.02 # file times are coarse
    background unshare --mount sh -c \
        'mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work test logs; : >tried; exec sleep 600'
    local merged=/proc/$!/root$PWD/logs inside=(nsenter --mount --target $!)
    wait_until test -e tried
    [[ -e $merged/one.log ]] || skip 'cannot mount overlayfs here'
    printf '%s\n' '[log app]' "path = $PWD/logs/*.log" 'start = beginning' >weave.conf
    start_following "${inside[@]}"
    echo c >>"$merged/one.log"
    settle
    crash
    echo d >>"$merged/two.log"
    start_following "${inside[@]}"
    assert_equal 'a b c d' "$(messages | tr ' ' '\n' | sort | paste -sd ' ')"
}

copy_a_new_file() {
    mv logs/app.log logs/app.log.2
    write b
    cp logs/app.log logs/app.log.1
}

test_a_copy_may_be_made_before_its_original_is_seen() {
    follow_log 'app*'
    down copy_a_new_file
    : >logs/app.log
    write c
    assert_equal 'a b c' "$(messages)"
}

copy_to_any_name() {
    write b
    cp logs/app.log logs/saved
    echo c >logs/app.log
}

test_a_copy_is_known_by_its_contents() {
    follow_log
    stalled copy_to_any_name
    assert_equal 'a b c' "$(messages)"
}

truncate_then() {
    write "$1-1"
    rotate copytruncate
    write "$1-2"
    "${@:2}"
    write "$1-3"
}

test_a_truncated_file_is_read_even_if_it_has_gone_on_its_way() {
    follow_log
    down truncate_then b rotate create
    stalled truncate_then c rm logs/app.log
    assert_equal 'a b-1 b-2 b-3 c-1 c-2 c-3' "$(lines)"
}

copy_over_the_last() {
    write "$1"
    cp logs/app.log logs/app.log.1
    : >logs/app.log
}

test_each_copy_may_overwrite_the_last() {
    follow_log
    stalled copy_over_the_last b
    settle
    stalled copy_over_the_last c
    settle
    down copy_over_the_last d
    assert_equal 'a b c d' "$(lines)"
}

test_a_writer_that_does_not_append_leaves_a_hole() {
    mkdir logs
    start_with '[log app]' "path = $PWD/logs/app.log"
    exec 7>logs/app.log
    echo 'before the hole' >&7
    settle
    rotate copytruncate
    echo after >&7
    assert_equal 'before the hole after' "$(messages)"
}

test_a_link_is_followed_to_where_rotation_happens() {
    mkdir links logs
    ln -s ../logs/app.log links/current
    start_with '[log app]' "path = $PWD/links/*"
    write a
    settle
    down rotate_twice b create
    assert_equal 'a b-1 b-2 b-3 b-4 b-5' "$(messages)"
}

# lose_by NEXT_LINE COMMAND...
lose_by() {
    write lost
    "${@:2}"
    write "$1"
}

test_what_cannot_be_recovered_is_reported() {
    follow_log
    stalled lose_by b truncate -s 0 logs/app.log
    assert_equal 'a b LOSS' "$(messages)"
    down lose_by c rm logs/app.log
    down lose_by d rotate create compress
    assert_equal 'a b c d LOSS LOSS LOSS' "$(messages)"
    assert_equal '["log","app",null]' "$(each_event 'select(.type == "loss") | [.source, .name, .count]' |
        tr ' ' '\n' | sort -u)"
}

test_an_empty_file_that_fills_and_is_compressed_unseen_is_reported() {
    mkdir logs
    : >logs/app.log
    start_with '[log app]' "path = $PWD/logs/app.log"
    down lose_by b rotate copytruncate compress
    assert_equal 'b LOSS' "$(messages)"
}

# copy_and_truncate BEFORE BETWEEN AFTER: each is words to write one at a time, on descriptor 7.
copy_and_truncate() {
    local word
    for word in $1; do echo "$word" >&7; done
    cp logs/app.log "logs/app.log.$((++copies))"
    for word in $2; do echo "$word" >&7; done
    truncate -s 0 logs/app.log
    for word in $3; do echo "$word" >&7; done
}

test_a_line_between_the_copy_and_the_truncation_is_reported() {
    local copies=0
    follow_log
    exec 7>>logs/app.log
    stalled copy_and_truncate b lost c
    assert_equal 'a b c LOSS' "$(messages)"
    stalled copy_and_truncate '' lost ''
    write d
    assert_equal 'a b c d LOSS LOSS' "$(messages)"
    down copy_and_truncate '' lost e
    assert_equal 'a b c d e LOSS LOSS LOSS' "$(messages)"
    stalled copy_and_truncate '' "$(seq 200)" f
    assert_equal 'a b c d e f LOSS LOSS LOSS LOSS' "$(messages)"
}

test_a_truncation_that_is_seen_to_be_clean_is_no_loss() {
    local copies=0
    follow_log
    exec 7>>logs/app.log
    stalled copy_and_truncate 'b c d e' '' f
    assert_equal 'a b c d e f' "$(messages)"
    stalled rotate copytruncate compress
    write g
    settle
    : >logs/app.log
    write h
    assert_equal 'a b c d e f g h' "$(messages)"
    assert_equal 3 "$(metric weave.log.rotations app)"
}

# The write wakes the agent while the kernel is still freeing the file's pages.
test_a_line_just_before_a_slow_truncation_is_read_or_reported() {
    local round
    follow_log
    exec 7>>logs/app.log
    for round in 1 2 3 4 5; do
        head -c 30M /dev/zero >&7
        write filled
        settle
        settle
        echo last >&7
        : >logs/app.log
        (($(messages | grep -oE 'last|LOSS' | wc -l) >= round)) || fail "round $round: $(messages)"
    done
}

test_a_copy_of_a_log_that_was_empty_is_read_and_doubted() {
    local copies=0
    mkdir logs
    exec 7>>logs/app.log
    start_with '[log app]' "path = $PWD/logs/app.log"
    down copy_and_truncate a lost b
    assert_equal 'a b LOSS' "$(messages)"
}

# move_to NAME...: rotates to each in turn. What is written in between is called "lost".
move_to() {
    local name
    for name; do
        [[ $name == "$1" ]] || write lost
        sleep 0.02 # file times are coarse
        mv logs/app.log "$name"
    done
    : >logs/app.log
}

test_files_rotated_unseen_to_unusual_names_are_reported() {
    local expected=a names
    follow_log
    for names in 'app.log.Monday app.log.Tuesday' 'app-20250115.log app-20250116.log' 'one two' \
        'app.log.1 three'; do
        down move_to "logs/${names% *}" "logs/${names#* }"
        expected+=' LOSS'
        assert_equal "$expected" "$(messages)" "$names"
    done
    assert_contains "$(cat host/log/weave.log)" 'logs/three: rotated unseen'
    down true
    assert_equal "$expected" "$(messages)" 'after a restart'
}

move_one_elsewhere() {
    mv logs/app.log logs/app.log.1
    write lost
    sleep 3.1 # the pause is the input
    mv logs/app.log elsewhere
    write "$1"
}

test_a_file_that_came_and_went_unseen_is_reported() {
    follow_log
    down move_one_elsewhere b
    assert_equal 'a b LOSS' "$(messages)"
    stalled move_one_elsewhere c
    assert_equal 'a b c LOSS LOSS' "$(messages)"
}

rotate_among_others() {
    echo other >logs/before.log
    write b
    cp logs/app.log logs/app.log.bak
    sleep 0.02 # file times are coarse
    rotate create
    write c
    echo other >logs/after.log
}

test_one_unseen_rotation_is_no_loss_under_any_name() {
    follow_log
    down rotate_among_others
    down move_to logs/app.log.Monday
    write d
    assert_equal 'a b c d' "$(messages)"
}

# Adds to the caller's `written` and `rotated`.
do_anything() {
    local steps
    for ((steps = RANDOM % 7; steps >= 0; steps--)); do
        case $((RANDOM % 5)) in
        0) mv logs/app.log "logs/app.log.$((++rotated))" && : >logs/app.log ;;
        1) cp logs/app.log "logs/app.log.$((++rotated))" && : >logs/app.log ;;
        *) write "$((++written))" ;;
        esac
    done
}

test_any_order_of_writing_rotating_and_crashing() {
    local ways=(settling stalled down) written=0 rotated=0 round
    RANDOM=${WEAVE_TEST_SEED:-1}
    follow_log
    for ((round = 0; round < 15; round++)); do
        "${ways[RANDOM % 3]}" do_anything
        settle
    done
    assert_equal "a $(seq -s ' ' "$written")" "$(lines | tr ' ' '\n' | sort -n | paste -sd ' ')"
}

# Numbered lines in bursts, with each kind of rotation in turn between them.
write_and_rotate() {
    local burst=0
    until [[ -e enough ]]; do
        seq $((burst * 500 + 1)) $((++burst * 500)) >>logs/app.log
        case $((burst % 6)) in
        2) mv logs/app.log "logs/app.log.$burst" ;;
        5) cp logs/app.log "logs/app.log.$burst" && : >logs/app.log ;;
        esac
        sleep 0.02
    done
    echo $((burst * 500)) >total
}

test_crashes_amid_writing_and_rotation() {
    local round
    mkdir logs
    start_with '[agent]' 'memory = 256M' '[log app]' "path = $PWD/logs/app.log"
    background write_and_rotate
    for ((round = 0; round < 6; round++)); do
        down true
    done
    touch enough
    wait_until test -s total
    settle
    lines | tr ' ' '\n' | sort -n >got
    seq "$(cat total)" | cmp - got
}

# restart_before SCRIPT: the dead agent starts again. SCRIPT runs in logs/ when the agent has listed
# that, and is about to open app.log.
restart_before() {
    local agent=$WEAVE_PREFIX/lib/weave/pmdaweave
    patchelf --add-needed "$WEAVE_BUILD/before_open.so" --output agent "$agent"
    mv agent "$agent"
    echo "$1" >logs/before-open.app.log
    start_following
    [[ ! -e logs/before-open.app.log ]]
}

test_a_copy_is_finished_between_the_listing_and_the_opening() {
    follow_log
    crash
    write b
    : >logs/app.log.1
    restart_before 'cp app.log app.log.1; : >app.log; echo c >>app.log'
    assert_equal 'a b c' "$(lines)"
}

test_a_truncated_log_is_renamed_between_the_listing_and_the_opening() {
    follow_log
    crash
    write b
    cp logs/app.log logs/app.log.2
    echo c >logs/app.log
    restart_before 'mv app.log app.log.1'
    assert_equal 'a b c' "$(lines)"
}

overwrite_rotated() {
    mv logs/app.log logs/app.log.1
    dd if=/dev/zero bs=4k count=1 status=none | tr '\0' '\222' 1<>logs/app.log.1
}

test_a_log_that_is_shredded_under_its_writer_is_reported() {
    follow_log
    exec 3>>logs/app.log
    stalled overwrite_rotated
    settle
    echo b >&3
    assert_equal 'a LOSS' "$(messages)"
}

# messages_as_user SCRIPT [LOG]: the messages and losses of the log while a user runs the script.
messages_as_user() {
    rm -rf user
    install -d -o 65534 -g 65534 user user/logs
    (cd user && HOME=$PWD as_user 65534 pmweave record -q -o archive --log "${2:-app.log}" sh -c "$1")
    pmweave dump -a user/archive --json |
        jq -r 'select(.source == "log") | .fields.message // "LOSS"' | uniq | paste -sd ' '
}

test_lines_in_a_log_that_cannot_be_opened_are_reported() {
    need_root 'to be another user'
    assert_equal LOSS "$(messages_as_user 'umask 577; echo a >app.log')"
    # Either may come first, since a line without a time is dated when it is read.
    assert_equal 'LOSS a' "$(messages_as_user \
        'echo a >app.log; mv app.log app.log.1; umask 577; echo b >app.log' | xargs -n 1 | sort | xargs)"
    assert_equal '' "$(messages_as_user 'umask 577; : >app.log')"
    assert_equal LOSS "$(messages_as_user 'chmod 0 logs' logs/app.log)"
    assert_equal a "$(messages_as_user 'umask 577; echo a >app.log; sleep 1.2; chmod 600 app.log')"
}
