# shellcheck shell=bash
# The dashboard on ten million spans, and on live hosts. dashboard_frames.c and dashboard_keys.c
# say what is measured, and span_archive.c what the spans are.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

readonly HOSTS=64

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
    seconds=$("$WEAVE_BUILD/bench/dashboard_keys" first 'thread 1007' pmweave -a large)
    limit "first frame with spans, 10M spans" s "$seconds" 1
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
    result=$("$WEAVE_BUILD/bench/dashboard_keys" keys 'cpu busy' pmweave "${sources[@]}")
    limit "slowest of 200 keys, $HOSTS hosts, one hung" ms "$result" 50
}

bench() {
    bench_archive
    bench_live
}
