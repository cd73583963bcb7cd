# shellcheck shell=bash
# Logs as other software writes them, opened without settings, and followed live.

# shellcheck source=log_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/log_lib.sh"

export TZ=UTC

# of_lines FILE JQ_FILTER [OPTION]...: in the file's order, on one line.
of_lines() {
    dump "$1" --unsorted "${@:3}" | jq -rc "$2" | paste -sd ' '
}

test_one_filter_finds_the_errors_of_common_loggers() {
    python3 -c 'import logging
logging.basicConfig(format="%(asctime)s - %(name)s - %(levelname)s - %(message)s")
logging.error("python")
logging.warning("no error")' 2>app.log
    cat >>app.log <<'END'
2025-03-04 10:00:01.123 [main] ERROR shop.Db - logback
2025-03-04 10:00:02.000 UTC [12] ERROR:  postgres
2025-03-04T10:00:03.000000Z 0 [ERROR] [MY-000001] [Server] mysql
[Tue Mar 04 10:00:04.123456 2025] [core:error] [pid 12] apache
{"time":"2025-03-04T10:00:05Z","level":"ERROR","msg":"slog","http":{"status":500}}
END
    assert_equal 'python logback postgres mysql apache slog' \
        "$(of_lines app.log '.fields.message | split(" ")[-1]' -x 'level == "error"')"
    assert_equal slog "$(of_lines app.log .fields.message -x 'http.status == 500')"
}

test_what_date_prints_is_read_in_any_zone() {
    local zone form
    for zone in UTC Europe/Berlin Europe/Istanbul America/Sao_Paulo America/New_York Asia/Kathmandu; do
        for form in '+%a %b %e %T %Z %Y' '+%a %d %b %Y %r %Z' '+%F %T.%3N %Z' -R -Ins "+%F %T $zone"; do
            echo "$(LC_ALL=C TZ=$zone date -d 2025-07-04T13:00:00Z "$form") [7] a"
        done
    done >app.log
    assert_equal '36 2025-07-04T13:00:00' \
        "$(dump app.log | jq -r '.time[:19]' | uniq -c | xargs)"
}

test_what_is_ambiguous_is_named_and_can_be_settled() {
    echo '2025-03-04 18:00:00 CST a' >zone.log
    assert_contains "$(dump zone.log 2>&1)" 'several time zones are called CST'
    assert_contains "$(pmweave import -o guessed zone.log 2>&1)" 'several time zones are called CST'
    pmweave import -o settled -Z Asia/Shanghai zone.log
    assert_equal 2025-03-04T10:00:00 "$(of_lines settled '.time[:19]')"

    echo '17/06/09 20:10:40 INFO a' >date.log
    assert_refused 1 'the dates are ambiguous' dump date.log
    printf '%s\n' '[log]' 'time_format = %y/%m/%d %T' >weave.conf
    pmweave import -o dated --config weave.conf date.log
    assert_equal 2017-06-09T20:10:40 "$(of_lines dated '.time[:19]')"

    start_with '[log app]' "path = $PWD/zone.log" 'start = beginning'
    assert_contains "$(<host/log/weave.log)" 'several time zones are called CST'
}

test_the_repeated_hour_is_read_in_a_file_that_ends_in_it() {
    printf '2025-10-26 %s:00 tick\n' 02:10 02:30 02:50 02:10 02:30 >app.log
    touch -d '2025-10-26 01:30:00Z' app.log
    TZ=Europe/Paris pmweave import -o archive app.log
    assert_equal '00:10 00:30 00:50 01:10 01:30' "$(of_lines archive '.time[11:16]')"
}

test_a_file_is_known_by_its_content() {
    local line='2025-03-04T10:00:00Z ready' file
    gzip <<<"$line" >app.log.gz.1
    xz <<<"$line" >packed.log
    echo "$line" >plain.gz
    truncate -s 3000001 hole.log
    echo "$line" >>hole.log
    for file in app.log.gz.1 packed.log plain.gz hole.log; do
        assert_equal "$line" "$(of_lines "$file" .fields.message)" "$file"
    done
    : >empty.log
    prints_nothing dump empty.log
    gzip <"$BASH" >program.gz
    assert_refused 1 'only logs are read while compressed' dump program.gz
}

test_a_number_with_a_trailing_zero_is_both_a_word_and_a_number() {
    printf 'ts=2025-03-04T10:00:00Z v=%s\n' 1.1 1.10 1.20 >app.log
    echo '{"ts":"2025-03-04T10:00:00Z","v":1.10}' >json.log
    pmweave import -o archive app.log
    local source
    for source in app.log archive json.log; do
        assert_equal '"v":1.10' "$(pmweave dump -a "$source" --json -x 'v == "1.10"' | grep -o '"v":[^,}]*')"
    done
    assert_equal '"v":1.1' "$(pmweave dump -a archive --json -x 'v == "1.1"' | grep -o '"v":[^,}]*')"
    assert_equal 1.2 "$(of_lines app.log .fields.v -x 'v > 1.15')"
    assert_equal '{"n":1}' \
        "$(pmweave query -a archive --json "select count(*) n from points where fields ->> 'v' > 1.15")"
    assert_contains "$(pmweave export -a json.log --format otlp -o -)" '"doubleValue":1.1}'
}

test_a_regular_expression_is_answered_or_reported() {
    local hard='message !~ "(\w+\s?)+\1$"'
    {
        printf '2025-03-04T10:00:00Z timeout of user=José in a very long wait for it'
        printf ' at org.example.db.Pool.take(Pool.java:%d)' {1..70}
        echo
    } >app.log
    assert_equal log "$(of_lines app.log .source -x 'message =~ "user=\S+ in"')"
    assert_equal log "$(of_lines app.log .source -x 'message !~ "example.*db.*timeout"')"
    assert_contains "$(dump app.log -x "$hard" 2>&1)" 'a pattern was too much work'

    start_with '[log app]' "path = $PWD/app.log" 'start = beginning'
    assert_equal 'agent limit' "$(each_event .cause -x "$hard")"
    assert_equal 1 "$(metric weave.agent.abandoned_matches)"
}

test_a_log_gives_the_same_events_live_and_imported() {
    local shape='[.name, .time, .fields]' name sections=()
    printf '%s box cron[7]: tick\n' 'Nov 20 10:00:00' 'Feb  1 10:00:00' 'Dec 10 10:00:00' >years
    printf '%s\n' banner '2025-03-04 13:00:00 +03 [7] ERROR:  a' $'\tgoes on' >untimed
    printf '2025-03-04T10:00:00Z %s\n' 'stdout P {"n"' 'stderr F a' 'stdout F :1}' >wrapped
    printf 'tool 2025-03-04 10:00:0%d: a\n' 1 2 3 >column
    { head -c 8191 /dev/zero && echo '411:M 04 Mar 2025 10:00:00.123 * ready'; } >hole
    # The line that shows which number is the day comes after a megabyte.
    { printf '01/02/2025 10:00:00 %01000d\n' {1..1100} && echo '13/02/2025 10:00:00 b'; } >order
    for name in years untimed wrapped column hole order; do
        touch -d '2025-12-10 10:00:00Z' "$name"
        sections+=("[log $name]" "path = $PWD/$name" 'start = beginning')
        dump "$name" 2>/dev/null | jq -c "$shape" >>imported
    done
    sort -o imported imported
    start_with "${sections[@]}"
    recent | jq -c "$shape" | sort | diff imported -
    assert_equal 1113 "$(wc -l <imported)"
    assert_contains "$(<imported)" '["years","2024-11-20T10'
    assert_lacks "$(<imported)" 2025-01-02
}

test_a_users_format_counts_live_after_a_reload_and_in_imports() {
    local format=('[format till]' 'pattern = ^till (?<till>\d+) (?<time>\d+)')
    start_with '[log app]' "path = $PWD/app.log"
    reload_with '[log app]' "path = $PWD/app.log" "${format[@]}"
    echo 'till 7 1741082400' >app.log
    assert_equal '["2025-03-04T10",7]' "$(each_event '[.time[:13], .fields.till]')"
    pmweave import -o archive --config host/weave.conf app.log
    assert_equal '["2025-03-04T10",7]' "$(of_lines archive '[.time[:13], .fields.till]')"
}
