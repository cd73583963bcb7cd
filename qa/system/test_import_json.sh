# shellcheck shell=bash
# OTLP JSON and Chrome's trace JSON as sources. The files written here are synthetic.

# shellcheck source=traces_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/traces_lib.sh"

readonly SEEDS=$SOURCE_ROOT/qa/fuzz/seeds/json_trace

# parentage FILE [OPTION]...: "NAME<PARENT START LENGTH" for each event, in microseconds.
parentage() {
    dump "$@" | jq -rs '(map(select(.id) | {key: .id, value: .name}) | from_entries) as $names |
        .[] | "\(.name)<\($names[.parent // ""] // "") \(.time_ns / 1000) \((.duration_ns // 0) / 1000)"'
}

test_chromes_slices_become_a_tree() {
    parentage "$SEEDS/chrome" 2>err >actual
    diff - actual <<'EOF'
main< 10 90
request< 15 55
parse<main 20 10.5
lookup<request 25 20
mark<parse 25 0
post<main 40 0
never ends< 50 50
post<never ends 60 0
heap<main 80 0
EOF
    assert_contains "$(<err)" '1 samples, objects and the like are not read'
    dump "$SEEDS/chrome" 2>/dev/null | jq -es 'INDEX(.name) |
        (.main | [.pid, .tid, .fields]) == [7, 8, {process: "app", thread: "ui", category: "c", in: 1, out: 2}]
        and .["never ends"].state == "unfinished" and .["never ends"].fields.thread == "worker"
        and .heap.fields.bytes == 5'
    assert_equal 1 "$(dump "$SEEDS/chrome" 2>/dev/null | jq -s '[.[].fields | .send // .receive // empty] |
        select(length == 2) | unique | length')"
}

test_clangs_time_trace_agrees_with_its_own_totals() {
    printf '#include <stdio.h>\nint main(void) { return puts("x"); }\n' >a.c
    local before=${EPOCHREALTIME/./}000
    clang -c -ftime-trace -ftime-trace-granularity=0 a.c
    jq -r '.traceEvents[] | select(.ph == "X" and (.name | test("^(Total |Source$)") | not)) |
        "\(.name) \(.dur * 1000)"' a.json >expected
    spans a.json | jq -r 'select(.name != "Source") | "\(.name) \(.duration_ns)"' >actual
    assert_same_lines expected actual
    (($(spans a.json | jq -rs '.[0].time_ns') >= before)) || fail "its times are not since 1970"
    dump a.json | jq -es 'INDEX(.name) | .ExecuteCompiler.parent == null and
        .Backend.parent == .ExecuteCompiler.id and .Source.parent != null and
        .["Total Backend"].type == "point" and .["Total Backend"].fields.total_us > 0'
    assert_contains "$(pmweave report -a a.json)" ExecuteCompiler
}

test_otlp_gives_spans_points_logs_and_losses() {
    dump_exact "$SEEDS/otlp" 2>err | jq -cS 'del(.time, .clock, .trace)' >actual
    jq -cS . >expected <<'EOF'
{"type":"span","host":"web","source":"marker","name":"GET /é","time_ns":"1700000000000000001",
 "duration_ns":8,"id":"00000000000000a1","pid":42,"tid":43,"status":1,"state":"done",
 "fields":{"service.name":"shop","otel.kind":"server","otel.status_description":"no","n":7,"list":[true,{"x":0.5}]}}
{"type":"loss","host":"web","source":"marker","count":3,"cause":"other","pid":42,
 "time_ns":"1700000000000000001","duration_ns":8}
{"type":"point","host":"web","source":"marker","name":"retry","time_ns":"1700000000000000004",
 "parent":"00000000000000a1","pid":42,"tid":43,"fields":{"service.name":"shop"}}
{"type":"span","host":"db","source":"marker","name":"select","time_ns":"1700000000000000002",
 "duration_ns":1,"id":"00000000000000b2","parent":"00000000000000a1","status":0,"state":"done",
 "fields":{"otel.kind":"client"}}
{"type":"point","host":"otlp","source":"log","name":"log","time_ns":"1700000000000000005",
 "parent":"00000000000000a1","fields":{"level":"error","message":"full"}}
EOF
    assert_same_lines expected actual
    assert_contains "$(<err)" '1 records of metrics are not read'
    assert_equal 0102030405060708090a0b0c0d0e0f10 "$(spans "$SEEDS/otlp" 2>/dev/null | jq -r .trace | sort -u)"
    # An exporter that tries again writes its spans twice.
    head -n 1 "$SEEDS/otlp" >once
    cat once once >twice
    assert_equal "$(dump once)" "$(dump twice)"
}

test_a_span_keeps_its_members_through_an_import_and_an_export() {
    local span='{"traceId":"0102030405060708090a0b0c0d0e0f10","spanId":"00000000000000a1","name":"a",
        "kind":2,"flags":257,"traceState":"x=1","startTimeUnixNano":"5","endTimeUnixNano":"9",
        "status":{"code":2,"message":"no"},"droppedAttributesCount":4,
        "links":[{"traceId":"0102030405060708090a0b0c0d0e0f11","spanId":"00000000000000b2"}],
        "attributes":[{"key":"kind","value":{"stringValue":"own"}},{"key":"error","value":{"boolValue":true}}]}'
    echo "{\"resourceSpans\":[{\"scopeSpans\":[{\"spans\":[$span]}]}]}" >in.json
    pmweave import -o archive in.json
    pmweave export -a archive --format otlp -o out.json
    assert_equal "$(jq -cS . <<<"$span")" "$(jq -cS '.resourceSpans[].scopeSpans[].spans[] |
        del(.attributes[] | select(.key | startswith("weave.")))' out.json)"
    assert_equal "$(dump archive | jq -cS .)" "$(dump out.json | jq -cS .)"
}

test_one_of_several_hosts_is_imported_by_name() {
    assert_refused 1 'with --name: web, db, otlp' pmweave import -o all "$SEEDS/otlp"
    pmweave import -o db --name db "$SEEDS/otlp"
    assert_equal 'db select' "$(dump db | jq -r '.host, .name' | xargs)"
}

test_a_programs_spans_stand_under_the_command_that_ran_it() {
    cat >program <<'EOF'
#!/bin/sh
start=$(date +%s%N) && sleep 0.2
echo "$TRACEPARENT" | jq -Rc --arg a "$start" --arg b "$(date +%s%N)" 'split("-") |
    {resourceSpans: [{scopeSpans: [{spans: [{traceId: .[1], parentSpanId: .[2], name: "query",
     spanId: "00000000000000c3", startTimeUnixNano: $a, endTimeUnixNano: $b}]}]}]}' >spans.json
EOF
    chmod +x program
    echo ./program >job.sh
    pmweave record -q --no-processes -o job -- bash job.sh
    assert_contains "$(parentage job -a spans.json)" 'query<program '
    assert_equal 1 "$(pmweave runs -a job -a spans.json --json | wc -l)"
    pmweave report -a job -a spans.json --json | jq -e 'any(.causes[]; .name == "query")'
}

test_json_reads_alike_however_it_was_saved() {
    local seed variant
    for seed in chrome otlp; do
        mkdir -p {bom,crlf,utf16,pretty,packed,bare}
        printf '\xef\xbb\xbf' | cat - "$SEEDS/$seed" >"bom/$seed"
        sed 's/$/\r/' "$SEEDS/$seed" >"crlf/$seed"
        iconv -f UTF-8 -t UTF-16 "$SEEDS/$seed" >"utf16/$seed"
        jq . "$SEEDS/$seed" >"pretty/$seed"
        gzip <"$SEEDS/$seed" >"packed/$seed.gz"
        printf %s "$(<"$SEEDS/$seed")" >"bare/$seed"
        parentage "$SEEDS/$seed" >expected 2>/dev/null
        for variant in {bom,crlf,utf16,pretty,packed,bare}/"$seed"*; do
            parentage "$variant" >actual 2>/dev/null
            assert_same_lines expected actual
        done
    done
}

test_damaged_json_gives_what_is_intact_and_its_place() {
    local a='{"ph":"X","name":"a","ts":1,"dur":2}'
    printf '[%s,\n%s,\n' "$a" "$a" >open.json
    assert_equal 2 "$(spans open.json | wc -l)"
    printf '{"traceEvents":[%s,\n{"ph":"X","na' "$a" >cut.json
    assert_refused 1 'cut.json: line 2, column 14: the JSON is cut short' pmweave import -o cut cut.json
    assert_refused 1 'cut short' pmweave import -o cut --partial cut.json
    assert_equal 'loss span' "$(dump cut | jq -r .type | sort | xargs)"
    echo '[{"ph":"X","name":"a","ts":"soon"}]' >bad.json
    assert_refused 1 'column 28: this is no number' pmweave dump -a bad.json
    { head -n 1 "$SEEDS/otlp" && echo '{"msg":"hello"}'; } >mixed.json
    assert_refused 1 'line 2, column 1: this is no request of OTLP' pmweave dump -a mixed.json
    cp open.json huge.json
    truncate -s 5G huge.json
    assert_refused 1 'at most 4 GiB' pmweave dump -a huge.json
    echo '{"time":"2025-03-04T10:00:00Z","batches":[1],"x":{"traceEvents":[]}}' >app.json
    assert_equal log "$(dump app.json | jq -r .source)"
}
