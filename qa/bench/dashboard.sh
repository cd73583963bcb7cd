# shellcheck shell=bash
# The dashboard on ten million spans held whole, on WEAVE_BENCH_SPANS in 1 GB, and on live hosts.
# The programs dashboard_*.c say what is measured, and span_archive.c what the spans are.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

readonly HOSTS=64 SPANS=${WEAVE_BENCH_SPANS:-100000000}

bench_archive() {
    local count bytes seconds frame small_frame
    "$WEAVE_BUILD/system/span_archive" small 1000000
    "$WEAVE_BUILD/system/span_archive" large 10000000
    read -r count _ _ small_frame < <("$WEAVE_BUILD/bench/dashboard_frames" small)
    assert_equal 1000000 "$count" "spans loaded"
    read -r count bytes seconds frame < <("$WEAVE_BUILD/bench/dashboard_frames" large)
    assert_equal 10000000 "$count" "spans loaded"

    limit "200x60 frame, 10M spans, slowest zoom" ms "$frame" 16
    figure "  the same" ms "$frame" "with 1M spans" "$small_frame" at_most 2
    limit "memory for a span, besides its fields" bytes "$bytes" 64
    printf '%-46s %10.4g CPU s\n' "storing and laying out 10M spans" "$seconds"
    rm small.* large.*
}

# The title says ARCHIVE once the frame is complete.
bench_any_size() {
    local many="$((SPANS / 1000000))M spans" seconds result
    "$WEAVE_BUILD/system/span_archive" huge "$SPANS"
    seconds=$("$WEAVE_BUILD/bench/dashboard_keys" first ARCHIVE pmweave -a huge)
    limit "first complete frame, $many" s "$seconds" 0.5
    result=$("$WEAVE_BUILD/bench/dashboard_zooms" huge)
    limit "slowest complete zoom, $many" s "${result% *}" 0.5
    limit "peak memory over all zooms, $many" MB "${result#* }" 1024
    rm huge.*
}

bench_live() {
    local sources=() i result
    printf '%s\n' '[agent]' 'memory = 8M' >small.conf
    for ((i = 1; i <= HOSTS; i++)); do
        start_host "host$i" --config small.conf
        sources+=(-h "$WEAVE_HOST")
        bash -c '. "$PCP_TRACE_SH"; pcp_trace on; step() { :; }; for n in {1..200}; do step; done'
        ((i == 1)) || continue
        result=$("$WEAVE_BUILD/bench/dashboard_keys" idle 'cpu busy' pmweave "${sources[@]}")
        limit "idle live view, all threads" "% of CPU" "$result" 2
    done

    at_exit kill -CONT "$(<host2/pmcd.pid)"
    kill -STOP "$(<host2/pmcd.pid)"
    result=$("$WEAVE_BUILD/bench/dashboard_keys" keys host3 pmweave "${sources[@]}")
    limit "slowest of 200 keys, $HOSTS hosts, one hung" ms "$result" 50
}

bench() {
    bench_archive
    bench_any_size
    bench_live
}
