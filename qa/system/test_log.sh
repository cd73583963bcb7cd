# shellcheck shell=bash
# Log files: what their lines become, and which files are read.

# shellcheck source=log_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/log_lib.sh"

test_half_a_line_waits_for_its_end() {
    start_with '[log app]' "path = $PWD/app.log" 'line_wait = 1h'
    printf 'job ' >>app.log
    wait_until metric_is 4 weave.log.backlog app
    sleep 1 # the pause is the input
    echo 'done' >>app.log
    assert_equal '["point","log","app","job done"]' \
        "$(each_event '[.type, .source, .name, .fields.message]')"

    printf 'last' >>app.log
    pmstore -h "$WEAVE_HOST" weave.control.flush 1 >/dev/null
    assert_equal 'job done last' "$(messages)"
}

test_a_line_that_never_ends_is_delivered_and_marked() {
    start_with '[log app]' "path = $PWD/app.log" 'line_wait = 100ms' 'join = indented' \
        'join_wait = 50ms'
    printf 'a\n b\nc' >app.log
    wait_until metric_is 2 weave.log.entries app
    assert_equal '{"message":"a\n b"} {"partial":true,"message":"c"}' "$(each_event .fields)"
}

test_a_two_megabyte_line_is_cut() {
    start_with '[log app]' "path = $PWD/app.log"
    printf '%02000000d\nok\n' 0 >app.log
    assert_equal '["00",true] ["ok",null]' "$(each_event '[.fields.message[:2], .fields.cut]')"
    assert_equal '1 2 2000004' \
        "$(metric weave.log.cut app) $(metric weave.log.lines app) $(metric weave.log.bytes app)"
}

test_any_bytes_arrive_and_harm_no_terminal() {
    start_with '[log app]' "path = $PWD/app.log"
    printf 'caf\351\na\0b\n\033]0;title\a\033[2Jc\n' >app.log
    assert_equal '"caf\\xe9" "a\u0000b" "\u001b]0;title\u0007\u001b[2Jc"' \
        "$(each_event '.fields.message | tojson')"
    pmweave dump -h "$WEAVE_HOST" --recent >text
    assert_equal 3 "$(grep -c -e caf -e 'a.*b' -e title text)"
    assert_equal 0 "$(tr -d '\n\t -~' <text | wc -c)" "control bytes in the text"
}

test_times_are_in_the_logs_zone_or_are_arrival_times() {
    start_with '[log app]' "path = $PWD/app.log" 'timezone = Europe/Paris'
    local before=$EPOCHSECONDS times
    printf '%s\n' '2025-01-15 12:00:00 a' '2025-07-15 12:00:00 b' 'with b' >new
    mv new app.log
    settle
    echo c >>app.log
    read -ra times <<<"$(each_event .time)"
    assert_equal '2025-01-15T11:00:00.000000000Z 2025-07-15T10:00:00.000000000Z' "${times[*]:0:2}"
    assert_equal "${times[1]}" "${times[2]}"
    local arrived
    arrived=$(date -d "${times[3]}" +%s)
    ((arrived >= before - 1 && arrived <= EPOCHSECONDS + 1)) || fail "c arrived at ${times[3]}"
    assert_equal 2 "$(metric weave.log.untimed app)"
}

test_the_state_says_why_nothing_is_read() {
    mkfifo fifo
    mkdir directory
    ln -s loop loop
    echo a | gzip >packed
    start_with '[log fifo]' "path = $PWD/fifo" '[log directory]' "path = $PWD/directory" \
        '[log device]' 'path = /dev/zero' '[log loop]' "path = $PWD/loop" \
        '[log packed]' "path = $PWD/packed" '[log app]' "path = $PWD/not/yet/app.log"
    state_is 'is a FIFO' fifo
    state_is 'is a directory' directory
    state_is 'not a regular file' device
    state_is 'too many directories or links' loop
    state_is compressed packed
    state_is missing
    assert_lacks "$(pminfo -h "$WEAVE_HOST" -f weave.log)" "$PWD"
    assert_contains "$(cat host/log/weave.log)" "log fifo: $PWD/fifo: is a FIFO"

    mkdir -p not/yet
    echo first >not/yet/app.log
    assert_equal first "$(messages)"
    state_is following
}

test_old_lines_are_skipped_unless_asked_for() {
    printf 'old\nhalf ' | tee app.log >'odd [name]*'
    echo older >app.log.1
    start_with '[log app]' "path = $PWD/app.log" 'line_wait = 1h' '[log all]' \
        "file = $PWD/odd [name]*" 'start = beginning' 'name = a/b' 'line_wait = 1h'
    echo new >>app.log
    assert_equal '["a/b","old"] ["app","half new"]' "$(each_event '[.name, .fields.message]')"
}

test_globs_find_files_that_appear_later() {
    mkdir -p logs/a
    start_with '[log app]' "path = $PWD/logs/*/x?.log" "path = $PWD/logs/**/*.txt"
    mkdir -p logs/b/c/d
    echo same | tee logs/a/x1.log logs/b/x2.log logs/b/c/d/y.txt logs/y.txt >logs/a/x10.log
    assert_equal 'same same same same' "$(messages)"
    assert_equal 4 "$(metric weave.log.files app)"
}

test_a_field_names_the_file_where_there_can_be_several() {
    mkdir -p pods/{one,two}
    start_with '[log app]' "path = $PWD/pods/*/0.log"
    echo a >pods/one/0.log
    settle
    exec 7>>pods/two/0.log
    echo '{"msg":"b","log_file":"forged"}' >&7
    settle
    mv pods/two/0.log{,.1}
    echo c >&7
    assert_equal "$PWD/pods/one/0.log $PWD/pods/two/0.log $PWD/pods/two/0.log" \
        "$(each_event .fields.log_file)"
    assert_equal 'b c' "$(each_event .fields.message -x 'log_file =~ "/two/"')"
}

test_a_refused_configuration_keeps_the_place() {
    start_with '[log app]' "path = $PWD/app.log"
    echo a >app.log
    settle
    kill_agent
    echo b >>app.log
    echo 'mistake = 1' >>host/weave.conf
    kill -HUP "$(<host/pmcd.pid)"
    wait_until metric_is 0 weave.agent.reloads 2>/dev/null
    assert_equal a "$(messages)"
    reload_with '[log app]' "path = $PWD/app.log"
    assert_equal 'a b' "$(messages)"
}

test_fields_are_typed_and_filtered_in_the_agent() {
    start_with '[log app]' "path = $PWD/app.log" 'pattern = ^GET (?<url>\S+) ; (?<ms>\d+)'
    printf '%s\n' '{"ms":900,"msg":"json"}' 'ms=80 msg=quick' 'ms=1000 msg=logfmt' \
        'GET /a ; 700' 'ms is 999' >app.log
    assert_equal '900 1000 700' "$(each_event .fields.ms -x 'ms > 500')"
    assert_equal 1 "$(metric weave.log.unparsed app)"
}

readonly SPANS=('start_pattern = begin (?<key>\w+)' 'end_pattern = end (?<key>\w+) (?<status>\d+)')

test_lines_become_spans_across_a_crash() {
    start_with '[log app]' "path = $PWD/app.log" "${SPANS[@]}"
    printf '17369424%s\n' '00 begin a' '01 begin b' '02 end c 0' '03 end b 7' '04 begin d' >app.log
    settle
    crash
    printf '17369424%s\n' '06 begin d' '10 end a 0' '11 end d 0' >>app.log
    start_following
    assert_equal 'a/done/0/10 b/done/7/2 c/// d/unfinished//2 d/done/0/5' "$(each_event \
        '[.fields.key, .state, .status, (.duration_ns | if . then . / 1e9 else . end)] | join("/")')"
    assert_equal 4 "$(recent | jq -s 'map(.id // empty) | unique | length')"
    assert_equal '1736942401 begin b,1736942403 end b 7' \
        "$(each_event 'select(.fields.key == "b").fields | "\(.message),\(.end_message)"')"
}

test_a_log_gives_the_same_spans_live_and_imported() {
    local line words=(begin end other)
    local shape='map([.type, .time, .duration_ns, .state, .status, .fields]) | sort | .[]'
    RANDOM=${WEAVE_TEST_SEED:-1}
    for ((line = 0; line < 1000; line++)); do
        echo "$((1736942400 + line)) ${words[RANDOM % 3]} k$((RANDOM % 9)) $((RANDOM % 3))"
    done >app.log
    printf '1736943400 end k%s 0\n' {0..8} >>app.log
    start_with '[log app]' "path = $PWD/app.log" "${SPANS[@]}" 'span_timeout = 20s' \
        'start = beginning'
    recent | jq -sc "$shape" >live
    pmweave import -o imported --config weave.conf app.log >/dev/null
    pmweave dump -a imported --json | jq -sc "$shape" | diff live -
    assert_contains "$(<live)" '20000000000,"unfinished"'
    assert_contains "$(<live)" '"done",2'
}

test_a_span_without_an_end_times_out() {
    start_with '[log app]' "path = $PWD/app.log" "${SPANS[@]}" 'span_timeout = 100ms'
    echo 'begin a' >app.log
    settle
    wait_until metric_is 0 weave.agent.running
    assert_equal unfinished "$(each_event .state)"
}

test_a_reload_keeps_the_place_and_drops_what_is_removed() {
    echo old >other.log
    start_with '[log app]' "path = $PWD/app.log" '[log gone]' "path = $PWD/gone.log"
    printf 'a\nb' >app.log
    reload_with '[log app]' "path = $PWD/app.log" "path = $PWD/other.log" 'line_wait = 1h'
    echo c >>app.log
    echo d >gone.log
    settle
    echo e >>other.log
    assert_equal 'a bc e' "$(messages)"
    assert_equal '' "$(metric weave.log.state gone)"

    reload_with '[log app]' "path = $PWD/other.log"
    echo f >>app.log
    assert_equal 'a bc e' "$(messages)"
}

test_record_follows_a_log() {
    echo old >app.log
    pmweave record -q -o archive --log app.log --log 'new [1].log' -- \
        sh -c 'echo a >>app.log; mv app.log app.log.1; printf b >app.log; echo c >"new [1].log"'
    assert_equal 'app.log:a app.log:b new [1].log:c' "$(pmweave dump -a archive --json |
        jq -r 'select(.source == "log") | "\(.name):\(.fields.message)"' | sort | paste -sd ' ')"
}

test_a_bad_section_is_refused_with_its_line() {
    local check=("$WEAVE_PREFIX/lib/weave/pmdaweave" -C -c weave.conf) line cause
    while IFS='|' read -r line cause; do
        printf '[log app]\npath = /a\n%b\n' "$line" >weave.conf
        assert_refused 1 "weave.conf:3: $cause" "${check[@]}"
    done <<'END'
path = app.log|path: expected an absolute path
path = /a /b|path: give each path a line of its own
timezon = UTC|unknown key 'timezon' in [log]; did you mean 'timezone'?
[log /var/log/a]|the name of a [log] section must be one word
[log b]|a [log] section needs a path
[journal app]|the log on line 1 is named 'app' too
END
}

test_a_planted_link_shows_nobody_elses_file() {
    need_root "to be a privileged agent"
    mkdir theirs private
    chown 12345 theirs
    (umask 077 && echo secret | tee private/secret.log private/hard private/moved >/dev/null)
    echo own | install -o 12345 /dev/stdin own
    echo admin >admins
    as_user 12345 ln -s "$PWD/private/secret.log" theirs/soft.log
    as_user 12345 ln -s "$PWD/private" theirs/directory
    as_user 12345 ln -s ../own theirs/own.log
    ln -s "$PWD/admins" theirs/admin.log
    ln private/hard theirs/hard.log
    ln private/moved theirs/moved.log
    rm private/moved
    start_with '[log app]' "path = $PWD/theirs/*.log" "path = $PWD/theirs/*/secret.log" \
        'start = beginning'
    assert_equal 'admin own' "$(messages | tr ' ' '\n' | sort | paste -sd ' ')"
    state_is 'unsafe link'
}

test_only_a_sections_readers_see_its_lines() {
    need_root "to be other users"
    start_with '[log open]' "path = $PWD/open.log" 'readers = nobody' \
        '[log closed]' "path = $PWD/closed.log"
    chmod 711 host
    echo open >open.log
    echo closed >closed.log
    settle
    assert_equal open "$(as_user "$(id -u nobody)" pmweave dump -h "$WEAVE_HOST" --recent --json |
        jq -r .fields.message)"
}
