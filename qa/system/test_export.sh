# shellcheck shell=bash
# pmweave export. Other people's readers check the formats in `make check-interop`.

# shellcheck source=traces_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/traces_lib.sh"

# ./spans: on one thread, A at 10-30 ms, B at 20-50 ms, C inside A, and a point.
make_spans() {
    make_ctf spans.ctf box kernel <<'EOF'
1700000000000000000 sched_switch prev_comm=idle prev_tid=0 prev_state=0 next_comm=app next_tid=7
1700000000010000000 open job=A
1700000000012000001 open job=C
1700000000013000000 close job=C code=3
1700000000020000000 open job=B
1700000000030000000 close job=A code=0
1700000000050000000 close job=B code=0
EOF
    printf '%s\n' '[pair jobs]' 'key = {job}' 'name = job:{job}' 'lane = work' 'start = jobs:open' \
        'end = jobs:close status={code}' >rules.conf
    pmweave import -o spans --config rules.conf -x 'name ~ "job:*" || code == 3' spans.ctf
}

# Two hosts that exchange messages; b's clock is 5 s ahead, and each way takes 100 us.
make_conversation() {
    local i base=1700000000000000000
    for i in 1 2 3; do
        echo "$((base + i * 1000000)) ask send=q$i" >&3
        echo "$((base + i * 1000000 + 5000100000)) asked receive=q$i" >&4
        echo "$((base + i * 1000000 + 5000200000)) answer send=a$i" >&4
        echo "$((base + i * 1000000 + 300000)) answered receive=a$i" >&3
    done 3>a.txt 4>b.txt
    make_ctf a a ust <a.txt
    make_ctf b b ust <b.txt
}

test_overlapping_spans_go_on_separate_tracks() {
    make_spans
    pmweave export -a spans --format chrome -o out.json
    assert_equal 'job:A 10000 20000 job:C 12000.001 999.999 job:B 20000 30000' \
        "$(jq -r '.traceEvents[] | select(.ph == "X") | .name, .ts + 0, (.dur * 1000 | round / 1000)' out.json | xargs)"
    jq -e '[.traceEvents[] | select(.ph == "X") | .tid] | .[0] == .[1] and .[0] != .[2]' out.json
    assert_equal 1700000000000000000 "$(jq -r .otherData.origin_ns out.json)"
    assert_equal 600 "$(stat -c %a out.json)"
}

test_spans_that_abut_still_do_as_doubles() {
    local i
    for i in {0..199}; do
        echo "$((1000000007 + i * 244257)) sched_switch prev_comm=a prev_tid=$((1 + i % 2))" \
            "prev_state=0 next_comm=b next_tid=$((2 - i % 2))"
    done | make_ctf trace box kernel
    pmweave export -a trace -x 'name == "cpu:busy"' --format chrome -o - |
        jq -e '[.traceEvents[] | select(.ph == "X")] | [.[:-1], .[1:]] | transpose |
            length > 190 and all(.[0].ts + .[0].dur == .[1].ts)'
}

test_hosts_are_groups_and_messages_are_flows_in_corrected_time() {
    make_conversation
    pmweave export -a a -a b --format chrome -o - >out.json
    assert_equal 'a b' "$(jq -r '.traceEvents[] | select(.name == "process_name") | .args.name' out.json | xargs)"
    local flights='[.traceEvents[] | select(.ph == "s" or .ph == "f")] | group_by(.id) |
        map(sort_by(.ph) | select(.[0].pid != .[1].pid) | .[0].ts - .[1].ts | round)'
    assert_equal '[100,100,100,100,100,100]' "$(jq -c "$flights" out.json)"
    assert_equal '[-4999900,5000100]' \
        "$(pmweave export -a a -a b --raw --format chrome -o - | jq -c "$flights | unique")"
}

test_otlp_has_spans_and_log_records() {
    make_spans
    pmweave export -a spans --format otlp -o out.json
    assert_equal 'job:C 1700000000012000001 1700000000013000000 2' "$(jq -r '.resourceSpans[]? |
        .scopeSpans[].spans[] | select(.status) |
        .name, .startTimeUnixNano, .endTimeUnixNano, .status.code' out.json | xargs)"
    assert_equal 'box close 3' "$(jq -r '.resourceLogs[]? | .resource.attributes[0].value.stringValue,
        (.scopeLogs[].logRecords[] | .eventName, (.attributes | from_entries.code.intValue))' out.json | xargs)"
}

test_ctf2_is_read_back_or_explained() {
    make_spans
    pmweave export -a spans --format ctf2 -o out/
    assert_equal 'job:A job:C close job:B' \
        "$(jq -r --seq 'select(.type == "event-record-class").name' out/box/metadata | tr -d '\036' | xargs)"
    if pkg-config --atleast-version=2.1 babeltrace2; then
        assert_equal '20000000 999999 null 30000000' "$(points out | jq .fields.duration_ns | xargs)"
    else
        assert_refused 1 'CTF 2, which needs libbabeltrace2 2.1' pmweave dump -a out
    fi
    assert_refused 1 'out exists' pmweave export -a spans --format ctf2 -o out
}

test_a_window_and_a_filter_limit_an_export() {
    make_spans
    assert_equal 'job:B' "$(pmweave export -a spans -S 35ms --format chrome -o - |
        jq -r '.traceEvents[] | select(.ph != "M").name' | xargs)"
    assert_equal 'job:C' "$(pmweave export -a spans -x 'status != 0' --format chrome -o - |
        jq -r '.traceEvents[] | select(.ph != "M").name' | xargs)"
    assert_equal '[]' "$(pmweave export -a spans -x 'pid == 1' --format chrome -o - | jq -c .traceEvents)"
}

test_a_recording_brings_its_counters_and_its_tree() {
    # shellcheck disable=SC2016 # for the traced shell to expand
    echo 'f() { : "$1"; }; f "\"é"' >job.sh
    pmweave record -q -o job -- bash job.sh
    pmweave dump -a job --json mem.util.used | jq 'select(.type == "sample").value + 0' >expected
    pmweave export -a job --format chrome -o - | jq '.traceEvents[] |
        select(.ph == "C" and .name == "mem.util.used").args.byte + 0' >actual
    assert_same_lines expected actual
    pmweave export -a job --format otlp -o out.json mem.util.used
    jq '.resourceMetrics[]?.scopeMetrics[].metrics[] | select(.unit == "By").gauge.dataPoints[].asDouble + 0' \
        out.json >actual
    assert_same_lines expected actual
    spans job | jq -r '"\(.name) \(.trace) \(.id) \(.parent)"' >expected
    jq -r '.resourceSpans[].scopeSpans[].spans[] | "\(.name) \(.traceId) \(.spanId) \(.parentSpanId)"' \
        out.json >actual
    assert_same_lines expected actual
    assert_lacks "$(pmweave export -a job --no-counters --format otlp -o -)" resourceMetrics
}

test_a_live_hosts_history_is_exported() {
    start_host live
    # shellcheck disable=SC2016 # for the traced shell to expand
    bash -c '. "$PCP_TRACE_SH"; pcp_trace mark hello'
    assert_contains "$(pmweave export -h "$WEAVE_HOST" --recent --format chrome -o - |
        jq -r '.traceEvents[] | select(.ph == "I").name')" hello
}

# Jaeger's upload takes a file of several lines only if each has resourceSpans.
test_otlp_opens_in_jaeger_with_the_job_as_its_service() {
    local services='[.[].resourceSpans[].resource.attributes | from_entries["service.name"].stringValue]'
    printf '%s\n' 'pcp_trace mark here' false true >job.sh
    pmweave record -q -o job -- bash job.sh
    pmweave export -a job --format otlp -o out.json
    jq -es 'all(.resourceSpans | type == "array") and any(.resourceLogs) and any(.resourceMetrics)' out.json
    assert_equal job.sh "$(jq -rs "$services | unique[]" out.json)"
    assert_equal job.sh "$(pmweave export -a job -x 'name == "false"' --format otlp -o - |
        jq -rs "$services | unique[]")"
}

# Each format's export of one live host, while spans run and a log's line comes a day late.
test_a_live_export_has_each_span_once_and_no_negative_time() {
    local format exports=()
    printf '%s\n' '[log app]' "path = $PWD/app.log" '[process]' 'scripts = no' >weave.conf
    : >app.log
    start_host live --config "$PWD/weave.conf"
    mkfifo gate never
    # shellcheck disable=SC2016 # for the traced shell to expand
    local job='. "$PCP_TRACE_SH"; pcp_trace begin "$0"; read -r <"$1"; pcp_trace end 0'
    background bash -c "$job" ends gate
    background bash -c "$job" stays never
    wait_until has_events 2 '.state == "running"'
    for format in chrome otlp; do
        background pmweave export -h "$WEAVE_HOST" -S -2days --format $format -o $format.json
        exports+=($!)
        wait_until has_begun $format.json
    done
    echo "$(date -d yesterday -Iseconds) late" >>app.log
    echo >gate
    wait_until has_events 2 '.source == "log" or .state == "done"'
    kill -TERM "${exports[@]}"
    for format in "${exports[@]}"; do wait "$format"; done
    jq -e '[.traceEvents[].ts] | min >= 0' chrome.json
    for format in chrome otlp; do
        assert_equal 'app null ends done stays running' \
            "$(dump $format.json | jq -r '"\(.name) \(.state)"' | sort | xargs)"
    done
    assert_equal 'ends stays' "$(jq -r '.resourceSpans[].scopeSpans[].spans[].name' otlp.json | sort | xargs)"
}

has_events() {
    [[ $(events "map(select($2)) | length") == "$1" ]]
}

# It has then asked for events, and takes a signal as the end of its window.
has_begun() {
    compgen -G "$1.*" >/dev/null && (($(awk '/^SigCgt/ { print "0x" $2 }' "/proc/$!/status") & 1 << 14))
}

test_times_before_1970_are_not_negative_either() {
    echo '{"traceEvents":[{"ph":"X","name":"a","ts":-1500000,"dur":1}]}' >old.json
    assert_equal '-2000000000 500000' "$(pmweave export -a old.json --format chrome -o - |
        jq -r '.otherData.origin_ns, .traceEvents[-1].ts + 0' | xargs)"
}

# assert_reads_back OPTION...: as all but the quality of the clock, which no export has.
assert_reads_back() {
    local format
    dump_exact "$@" | jq -cS 'del(.clock)' >expected
    for format in chrome otlp; do
        pmweave export -a "$@" --no-counters --format $format -o $format.json
        dump_exact $format.json | jq -cS 'del(.clock)' >actual
        assert_same_lines expected actual
    done
}

test_exports_read_back_to_the_same_events() {
    cat >job.sh <<'EOF'
備份() { sleep 0.1 | cat; false; }
for i in 1 2 3; do 備份 & done
pcp_trace mark odd $'text=a"b\\\n' ratio=0.5 big=18446744073709551615 send=m
wait
EOF
    pmweave record -q -o job -- bash job.sh
    assert_reads_back job
    make_two_nodes
    assert_reads_back node1 -a node2
    jq -es 'any(.type == "span") and any(.bound_ns > 0)' expected
    echo '{"time":"2025-01-01T00:00:00Z","list":[1,{"a":null}],"":"a\u0000b","whole":2.0}' >a.log
    assert_reads_back a.log
    echo '{"resourceSpans":[{"scopeSpans":[{"spans":[{"startTimeUnixNano":5,"droppedEventsCount":2}]}]}]}' >lossy.json
    assert_reads_back lossy.json
    jq -es 'any(.type == "loss" and .count == 2)' expected
    # A directory's exports would repeat its archives.
    mkdir both && mv chrome.json otlp.json job.{0,index,meta} both/
    assert_equal "$(dump both/job)" "$(dump both)"
}

test_an_export_never_replaces_its_source() {
    pmweave record -q -o job true
    echo '2026-01-01 00:00:00 line' >app.log
    assert_refused 2 "job.0 is a source" pmweave export -a job --format otlp -o job.0
    assert_refused 2 "is a source" pmweave export -a app.log --format otlp -o ./app.log
    pmweave export -a job --format otlp -o out.1
    pmweave export -a job --format otlp -o out.1
}

test_a_failure_replaces_nothing() {
    local format
    seq -f '2025-01-01 00:00:00 line %.0f' 1 50000 >a.log
    gzip <a.log >cut.log.gz
    truncate -s 60000 cut.log.gz
    mkdir out
    for format in chrome otlp; do
        echo precious >out/file
        assert_refused 1 cut.log.gz pmweave export -a cut.log.gz --format $format -o out/file
        assert_refused 1 'File too large' prlimit --fsize=100000 \
            pmweave export -a a.log --format $format -o out/file
        assert_equal precious "$(<out/file)"
    done
    assert_refused 1 cut.log.gz pmweave export -a cut.log.gz --format ctf2 -o out/ctf
    assert_equal file "$(ls -A out)"
    ln -s file out/link
    assert_refused 1 cut.log.gz pmweave export -a cut.log.gz --partial --format chrome -o out/link
    assert_equal 'weave:loss' "$(jq -r '.traceEvents[-1].name' out/file)"
    assert_refused 1 'No space left' pmweave export -a a.log --format chrome -o /dev/full
    assert_refused 1 'Is a directory' pmweave export -a a.log --format chrome -o out
    assert_refused 2 'give --format chrome, ' pmweave export -a a.log --format svg -o x
    assert_refused 2 ' -o' pmweave export -a a.log --format chrome
}

test_a_long_run_shows_progress() {
    seq -f '2025-01-01 00:00:00 line %.0f' 1 50000 >a.log
    # The reader makes it long, by holding back until progress is due.
    script -qec 'pmweave export -a a.log --format chrome -o - |
        { head -c 1; sleep 1.1; cat; } >out.json' screen
    assert_contains "$(<screen)" '% read'
    jq -e '.traceEvents | length > 50000' out.json
}
