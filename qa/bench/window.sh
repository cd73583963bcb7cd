# shellcheck shell=bash
# Windows and summaries of a large archive, beside reading all of it. WEAVE_BENCH_SPANS sets its
# size; 100 million spans take 2.3 GB. span_archive.c says what the spans are.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# read_archive [FROM LENGTH [COLUMNS]]: sets $events, and $seconds with the start of the process.
read_archive() {
    local start=$EPOCHREALTIME
    events=$("$WEAVE_BUILD/bench/window_reader" spans "$@")
    seconds=$(calculate "$EPOCHREALTIME - $start")
}

megabytes() {
    du -cb "$@" | awk 'END { print $1 / 1e6 }'
}

bench() {
    local spans=${WEAVE_BENCH_SPANS:-100000000} events seconds whole length place slowest=0
    "$WEAVE_BUILD/system/span_archive" spans "$spans"
    length=$((spans / 80000))
    figure "the index of $spans spans" MB "$(megabytes spans.weave-index)" "their archive" \
        "$(megabytes spans.[0-9]*)" at_most 0.1

    read_archive
    assert_equal "$spans" "$events"
    whole=$seconds
    printf '%-46s %10.4g ns\n' "reading all, for each span" "$(calculate "$whole * 1e9 / $spans")"

    for place in 1 $((length / 2)) $((length - 2)); do
        read_archive "$place" 1
        ((events >= 80000 && events < 80100)) || fail "a second has $events spans"
        slowest=$(calculate "($seconds > $slowest ? $seconds : $slowest)")
    done
    figure "the slowest of three one-second windows" s "$slowest" "reading all" "$whole" at_most 0.01

    read_archive 0 $((length + 1)) 200
    assert_equal "$spans" "$events"
    slowest=$seconds
    for ((place = length / 2; place > 0; place /= 2)); do
        read_archive $((length / 3)) "$place" 200
        slowest=$(calculate "($seconds > $slowest ? $seconds : $slowest)")
    done
    limit "the slowest summary in 200 columns, at any zoom" s "$slowest" 0.5

    rm spans.weave-index
    read_archive
    assert_equal "$spans" "$events"
    figure "reading all, while making the index" s "$seconds" "reading all" "$whole"
}
