# shellcheck shell=bash
# pmweave runs over a year of nightly archives, on three hosts.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# wall_time COMMAND...: in seconds. What it prints is left in ./output.
wall_time() {
    local -r start=$EPOCHREALTIME
    "$@" >output
    calculate "$EPOCHREALTIME - $start"
}

bench() {
    local first again
    "$WEAVE_BUILD/system/night_archives" nights 365
    first=$(wall_time pmweave runs -a nights)
    again=$(for _ in 1 2 3; do wall_time pmweave runs -a nights; done | median)
    assert_equal 366 "$(wc -l <output)"
    limit "runs of 365 nights on 3 hosts, once seen" s "$again" 1
    figure "the same" s "$again" "the first time" "$first"
    figure "the slowest of them against 16 others" s \
        "$(wall_time pmweave report -a nights --run slowest --diff nights)" "runs" "$again"
    assert_contains "$(<output)" 'held by pg_dump'
}
