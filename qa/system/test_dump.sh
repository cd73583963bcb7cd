# shellcheck shell=bash disable=SC2016 # scripts are given in single quotes
# pmweave dump on one host, and on archives.

# shellcheck source=feed.sh
. "$(dirname "${BASH_SOURCE[0]}")/feed.sh"

test_lines_have_the_documented_form() {
    start_host web1
    bash -c '. "$PCP_TRACE_SH"; pcp_trace begin load table=orders
        pcp_trace mark odd "text=$1"; pcp_trace end 3' - $'a "b"\n\e[2J\351'
    recent >all.json
    jq -es '.[0] | .type == "span" and .host == "web1" and .source == "shell" and .name == "load"
        and .status == 3 and .state == "done" and .duration_ns > 0 and .fields.table == "orders"
        and (.id | test("^[0-9a-f]{16}$")) and .clock == "unsynchronised" and (has("bound_ns") | not)' all.json
    jq -es '.[1].type == "point" and .[1].parent == .[0].id and (.[1] | has("state") | not)' all.json
    local time
    time=$(sed -n '1s/.*"time_ns":\([0-9]*\).*/\1/p' all.json)
    assert_equal "$time" "$(date -d "$(jq -rs '.[0].time' all.json)" +%s%N)"
    assert_equal "$time" "$(date -d "$(recent -Z IST-5:30 | jq -rs '.[0].time')" +%s%N)"
    assert_contains "$(recent -Z IST-5:30)" '+05:30"'

    pmweave dump -h "$WEAVE_HOST" --recent >text
    assert_equal 2 "$(wc -l <text)"
    assert_lacks "$(<text)" $'\e'
    grep -Eq '^[-0-9]+T[:0-9]+\.[0-9]{9}Z web1 shell load [.0-9]+[num]?s status=3 .*table=orders' text
}

test_no_override_of_direction_reaches_the_terminal() {
    local file=$'a\xe2\x80\xaeb.log' form
    printf '{"time":"2025-03-04T10:00:00Z","msg":"%s","%s":["%s"]}\n' "$file" "$file" "$file" >"$file"
    for form in --json --unsorted; do
        pmweave dump "$form" -a "$file" >out
        assert_lacks "$(<out)" $'\xe2\x80\xae'
        assert_contains "$(<out)" 'a\u202eb'
    done
}

test_a_filter_reaches_into_a_logs_nested_object() {
    printf '{"time":"2025-03-04T10:00:00Z","msg":"x","http":{"status":%s}}\n' 200 500 >a.log
    assert_equal 500 "$(dump a.log -x 'http.status == 500' | jq .fields.http.status)"
}

test_a_live_span_runs_and_then_ends() {
    start_host h
    marks old 1 1
    recent >/dev/null
    mkfifo gate
    follow out -h "$WEAVE_HOST"
    background bash -c '. "$PCP_TRACE_SH"; pcp_trace begin slow; read -r <gate; pcp_trace end 0'
    wait_until has_line out '"state":"running"'
    assert_equal running "$(recent | jq -r 'select(.name == "slow") | .state')"
    echo >gate
    wait_until has_line out '"state":"done"'
    stop_following
    jq -es 'map(select(.type != "sample")) | map(.state) == ["running", "done"] and .[0].id == .[1].id' out
    assert_equal "done" "$(recent | jq -r 'select(.name == "slow") | .state')"
}

test_a_live_dump_ends_with_its_window_or_its_reader() {
    start_host h
    marks m 1 3
    assert_equal "1 2 3" "$(recent | numbers m)"
    assert_equal "" "$(pmweave dump -h "$WEAVE_HOST" -T 200ms)"
    assert_equal "1 2 3" "$(pmweave dump -h "$WEAVE_HOST" --json -S -1hour -T 1hour | numbers m)"
    pmweave dump -h "$WEAVE_HOST" -S -1hour | head -n 1 >first || true
    assert_contains "$(<first)" n=1
    assert_refused 1 "No space left" sh -c 'pmweave dump -h "$WEAVE_HOST" --recent >/dev/full'
}

test_filters_run_at_the_server_and_agree_on_archives() {
    start_host h
    marks m 1 2000
    local filter="n > 1997 && name =~ '^\\w\$' || name == \"a b%20\"" before
    before=$(metric weave.agent.sent)
    assert_equal "1998 1999 2000" "$(recent -x "$filter" | numbers m)"
    (($(metric weave.agent.sent) - before < 2000)) || fail "the filter ran in the client"
    pmweave record -q -o all -h "$WEAVE_HOST" --recent -T 0
    assert_equal "$(recent -x "$filter")" "$(dump all -x "$filter")"
    assert_equal "$(recent)" "$(dump all)"
    assert_equal "$(recent -h "$WEAVE_HOST")" "$(dump all -a all/h.0 -a ./all/h)"
    assert_equal 2000 "$(recent -h "$WEAVE_HOST" | wc -l)"
}

test_metrics_come_as_rates_in_plain_units() {
    start_host h
    recent kernel.all.cpu.idle mem.physmem 'kernel.all.load[5, "15 minute"]' pmcd.hostname \
        'twice = 2 * hinv.ncpu' network.all.in >all.json
    value() {
        jq -rs --arg name "$1" "map(select(.metric == \$name))[0] | ${2:-.value}" all.json
    }
    assert_equal $(($(metric mem.physmem) * 1024)) "$(value mem.physmem)"
    assert_equal $((2 * $(metric hinv.ncpu))) "$(value twice)"
    assert_equal h "$(value pmcd.hostname)"
    assert_equal byte/s "$(value network.all.in.bytes .units)"
    assert_equal true "$(value kernel.all.cpu.idle ".value <= 2 * $(metric hinv.ncpu) and .units == null")"
    assert_equal "15 minute,5 minute" "$(jq -rs 'map(.instance // empty) | unique | join(",")' all.json)"

    pmweave record -q -o job sleep 0.3
    assert_refused 1 "no instance matches" dump job 'kernel.all.load[2]'
    assert_equal "$(dump job kernel.all.pswitch | jq -c '[.time, (.value * 2 | round)]')" \
        "$(dump job 'twice=2*kernel.all.pswitch' | jq -c '[.time, (.value | round)]')"
}

test_each_trouble_gets_one_line() {
    local port
    port=$(free_port)
    assert_refused 1 "cannot open the archive nothing" pmweave dump -a nothing
    mkdir empty
    assert_refused 1 "no archive or trace in the directory" pmweave dump -a empty
    assert_refused 1 "cannot connect to pmcd on 127.0.0.1:$port" pmweave dump -h "127.0.0.1:$port"
    assert_refused 1 "is not a host" pmweave dump -h 127.0.0.1:port
    assert_lacks "$(pmweave dump -h "127.0.0.1:$port?pass=hunter2" 2>&1 || (($? == 1)))" hunter2

    start_host h --port "$port"
    assert_refused 1 "permission denied" pmweave dump -h "127.0.0.1:$port"
    assert_refused 1 "permission denied" pmweave record -o out -h "127.0.0.1:$port"
    [[ ! -e out ]]
    assert_refused 1 "no metric no.such" pmweave dump -h "$WEAVE_HOST" no.such
    assert_refused 1 "cannot derive" pmweave dump -h "$WEAVE_HOST" 'x=1+'
    assert_refused 2 "is not NAME" pmweave dump -h "$WEAVE_HOST" 'a[b'
    assert_refused 2 "bad time window" pmweave dump -h "$WEAVE_HOST" -T soon

    sed -i '/^weave/d' h/pcp/pmcd.conf
    signal_pmcd HUP h
    wait_until metric_is 2 pmcd.numagents
    assert_refused 1 "agent does not answer" pmweave dump -h "$WEAVE_HOST"
    rm h/pcp/pmns
    pmnsmerge /var/lib/pcp/pmns/root_{pmcd,linux} h/pcp/pmns
    signal_pmcd HUP h
    wait_until eval '! pminfo -h "$WEAVE_HOST" weave'
    assert_refused 1 "h has no weave agent" pmweave dump -h "$WEAVE_HOST"
    assert_contains "$(recent hinv.ncpu)" '"value"'
}

# ask_driver WORDS...: has the driver do that, and waits until it has.
ask_driver() {
    echo "$*" >&"$requests"
    wait_until has_line out "^done $1 $2"
}

test_filter_and_metrics_change_while_running() {
    start_host h
    mkfifo in
    local requests
    exec {requests}<>in
    background sh -c 'exec "$WEAVE_BUILD/feed_driver" "$WEAVE_HOST" <in >out'
    wait_until has_line out '^open'
    background marks m 1 20000
    local writer=$! round
    for round in {1..20}; do
        ask_driver filter "n > -$round"
    done
    wait "$writer"
    wait_until has_line out '"n":20000}'
    assert_equal "$(seq -s ' ' 1 20000)" "$(grep '^{' out | numbers m)"

    ask_driver filter 'name == "wanted"'
    ask_driver metrics hinv.ncpu
    wait_until has_line out '"metric":"hinv.ncpu"'
    marks unwanted 1 1
    marks wanted 1 1
    wait_until has_line out '"name":"wanted"'
    assert_lacks "$(tail -n 1000 out)" unwanted
    ask_driver filter 'name =='
    assert_contains "$(grep ^refused out)" column
    ask_driver list all
    wait_until has_line out '^metric disk.dev.read_bytes byte/s 1 per-disk'
}

# log_host ARCHIVE CONFIG [OPTION]...: a stock pmlogger on the current host, once it has fetched.
log_host() {
    echo "$2" >"$1.config"
    mkdir -p logger
    background env PCP_TMP_DIR="$PWD/logger" PCP_RUN_DIR="$PWD/logger" PMLOGGER_LOCAL=1 \
        PMLOGGER_PORT=0 pmlogger -h "$WEAVE_HOST" -c "$1.config" -l "$1.log" "${@:3}" "$1"
    logger=$!
    wait_until eval "pmweave dump -a $1 hinv.ncpu 2>/dev/null | grep -q sample"
}

archive_has() {
    [[ $(dump "$1" 2>/dev/null | numbers m) == *"$2" ]]
}

test_stock_loggers_archives_give_each_event_once() {
    start_host h
    log_host both 'log mandatory on 50 msec { weave.events weave.filtered["?n>1"] hinv.ncpu }' -V2
    marks m 1 3
    wait_until archive_has both 3
    end_process "$logger" || true # pmlogger may die of the signal
    assert_equal "1 2 3" "$(dump both | numbers m)"

    log_host plain 'log mandatory on 50 msec { hinv.ncpu }' -V3
    end_process "$logger" || true # pmlogger may die of the signal
    assert_refused 1 "holds no events" pmweave dump -a plain
    dump plain hinv.ncpu | jq -es 'length > 0'
}

# is_larger FILE BYTES
is_larger() {
    (($(stat -c %s "$1") > $2))
}

test_missing_volumes_are_named() {
    local n volume
    start_host h
    log_host split 'log mandatory on 50 msec { weave.events weave.param hinv.ncpu }' -V3
    for n in 1 2 3; do
        marks m "$n" "$n"
        wait_until archive_has split "$n"
        kill -HUP "$logger"
        wait_until test -s "split.$n"
    done
    wait_until is_larger split.3 "$(stat -c %s split.3)"
    end_process "$logger" || true # pmlogger may die of the signal
    assert_equal "1 2 3" "$(dump split | numbers m)"
    for volume in 0 1; do
        mv "split.$volume" aside
        damaged split
        assert_contains "$(<split.err)" "split.$volume is missing"
        assert_equal 2 "$(count '.name == "m"' <split.json)"
        assert_equal 1 "$(count '.cause == "archive damaged"' <split.json)"
        mv aside "split.$volume"
    done
}

test_closed_streams_are_not_taken_for_files() {
    start_host h
    marks m 1 1
    assert_refused 1 "standard output: Bad file" sh -c 'exec "$@" >&-' - \
        pmweave dump -h "$WEAVE_HOST" --recent
}

test_what_a_logger_missed_is_a_loss() {
    start_host h
    log_host first 'log mandatory on 50 msec { weave.events weave.param hinv.ncpu }' -V3
    marks m 1 1
    wait_until archive_has first 1
    end_process "$logger" || true # pmlogger may die of the signal
    marks m 2 2
    recent >/dev/null
    log_host second 'log mandatory on 50 msec { weave.events weave.param hinv.ncpu }' -V3
    marks m 3 3
    wait_until archive_has second 3
    end_process "$logger" || true # pmlogger may die of the signal
    assert_equal "1 loss 3" "$(dump first,second | jq -r '.fields.n // .type' | paste -sd ' ')"
}

# Five runs of 200 points, no two in one batch, under a span that covers them all.
record_batches() {
    pmweave record --no-processes -q -o job bash -c 'pcp_trace off; pcp_trace begin whole
        for ((n = 1; n <= 1000; n++)); do
            pcp_trace mark m n=$n
            until ((n % 200)) || grep -qF "\"n\":$n}" job.0; do sleep 0.02; done
        done
        pcp_trace end 0'
}

test_windows_hold_what_overlaps_them() {
    record_batches
    local from to
    from=$(dump job | jq -r 'select(.fields.n == 450) | .time')
    to=$(dump job | jq -r 'select(.fields.n == 610) | .time')
    as_pcp_time() {
        date -d "$1" +'@%b %d %T.%N %Y'
    }
    dump job -S "$(as_pcp_time "$from")" -T "$(as_pcp_time "$to")" >window.json
    assert_equal "$(seq -s ' ' 451 609)" "$(jq 'select(.fields.n > 450 and .fields.n < 610)' window.json | numbers m)"
    assert_equal 0 "$(count '.name == "m" and (.fields.n < 449 or .fields.n > 611)' <window.json)"
    assert_equal 1 "$(count '.name == "whole" and .state == "done"' <window.json)"
    assert_equal "$(<window.json)" "$(TZ=JST-9 dump job -Z UTC -S "$(as_pcp_time "$from")" -T "$(as_pcp_time "$to")")"
    assert_equal "$(<window.json)" "$(TZ=JST-9 dump job -z -S "$(as_pcp_time "$from")" -T "$(as_pcp_time "$to")")"
    assert_equal "$(seq -s ' ' 450 610)" "$(dump job -S "$from" -T "$to" | numbers m)"
    assert_equal "$(seq -s ' ' 450 610)" "$(dump job -S "${from:11:18}" -T "${to:11:18}" | numbers m)"
    assert_equal 450 "$(dump job -S "@$(date -d "$from" +%s.%N)" -T 1ns | numbers m)"
    assert_equal 450 "$(dump job -S "$(TZ=JST-9 date -d "$from" +%FT%T.%N%:z)" -T 0 | numbers m)"
    assert_equal "" "$(dump job -S 2100-01-01T00:00:00Z)$(dump job -T 2001-01-01T00:00:00Z)"
    assert_refused 2 "unknown time zone" pmweave dump -a job -Z Etc/GMT+99
    assert_refused 1 "a metric of that name" pmweave dump -a job hinv.ncpu=3
    assert_equal 0 "$(dump job -T 1ms | count '.name == "m"')"
}

# damaged NAME: dumps it, which must fail and name the file.
damaged() {
    local status=0
    dump "$1" >"$1.json" 2>"$1.err" || status=$?
    assert_equal 1 "$status" "status ($(<"$1.err"))"
    assert_contains "$(<"$1.err")" "$1"
}

test_damage_is_named_and_the_rest_is_shown() {
    record_batches
    local name ending middle
    for name in cut holed bare long torn squashed; do
        for ending in 0 meta index; do cp "job.$ending" "$name.$ending"; done
    done
    middle=$(grep -abo '"n":500}' job.0 | cut -d: -f1)

    truncate -s "$middle" cut.0
    damaged cut
    assert_contains "$(numbers m <cut.json)" "$(seq -s ' ' 1 400)"
    assert_equal 1 "$(count '.cause == "archive damaged"' <cut.json)"
    assert_equal 1 "$(count '.name == "whole" and .state == "running"' <cut.json)"

    head -c 4000 /dev/zero | tr '\0' '\377' | dd of=holed.0 bs=1 seek="$middle" conv=notrunc status=none
    damaged holed
    assert_contains "$(numbers m <holed.json)" "$(seq -s ' ' 801 1000)"
    jq -es '(map(select(.name == "m")) | length) + (map(.count // 0) | add) == 1000' holed.json

    truncate -s 2000 bare.meta
    damaged bare
    assert_equal 1000 "$(count '.name == "m"' <bare.json)"

    # libpcp would crash on these: a name of a megabyte, and a parameter longer than its array.
    printf '\0\20\0\0' | dd of=long.meta bs=1 conv=notrunc status=none \
        seek=$(($(grep -abo hinv.ncpu job.meta | head -n 1 | cut -d: -f1) - 4))
    damaged long
    assert_equal 1000 "$(count '.name == "m"' <long.json)"
    printf '\6\377\377\374' | dd of=torn.0 bs=1 conv=notrunc status=none \
        seek=$(($(grep -abo '{"line":[0-9]*,"n":500}' job.0 | cut -d: -f1) - 4))
    assert_refused 1 "from a damaged archive" pmweave dump -a torn --no-events x=hinv.ncpu+1

    xz -0 squashed.0
    truncate -s -1000 squashed.0.xz
    damaged squashed
    assert_contains "$(numbers m <squashed.json)" "$(seq -s ' ' 1 200)"
}

# has_rate_before TIME: whether a new client gets one.
has_rate_before() {
    recent kernel.all.cpu.user | jq -es --argjson limit "$1" \
        'any(.type == "sample" and .time_ns < $limit and .value >= 0)' >/dev/null
}

has_past_samples() {
    pminfo -h "$WEAVE_HOST" -f weave.past | grep -qE '\[[0-9a-f]{320,}\]'
}

test_a_late_client_gets_the_usual_counters_of_the_history() {
    start_host host
    wait_until has_past_samples
    has_rate_before "$(metric weave.clock.now)"
}
