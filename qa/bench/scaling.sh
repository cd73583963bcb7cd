# shellcheck shell=bash
# How the tools scale with ten times the spans: those of a traced loop, and the awkward shapes of
# shape_archive.c.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# cost ARGUMENT...: leaves in $seconds the median processor time of five runs, and in $megabytes
# the peak memory. The time is bash's, because time(1) cuts it down to hundredths of a second.
cost() {
    local TIMEFORMAT='%3U %3S'
    : >runs
    for _ in {1..5}; do
        { time pmweave "$@" >/dev/null 2>errors; } 2>>runs || fail "$(<errors)"
    done
    seconds=$(awk '{ print $1 + $2 }' runs | median)
    /usr/bin/time -f %M -o peak pmweave "$@" >/dev/null
    megabytes=$(calculate "$(<peak) / 1024")
}

# compare TOOL SHAPE ARGUMENT...
compare() {
    local seconds megabytes small
    cost "${@:3}" -a "small-$2"
    small=("$(calculate "10 * $seconds")" "$(calculate "10 * $megabytes")")
    cost "${@:3}" -a "large-$2"
    figure "$1, a million spans, $2: time" s "$seconds" "10 x 100,000:" "${small[0]}"
    figure "$1, a million spans, $2: memory" MB "$megabytes" "10 x 100,000:" "${small[1]}"
}

# record_loop ARCHIVE SPANS
record_loop() {
    # shellcheck disable=SC2016 # for the traced shell to expand
    pmweave record -q --packed -o "$1" bash -c \
        'for ((n = 0; n < $0 / 2; n++)); do test -e "$HOME/orders/$n.csv"; : load "$n"; done' "$2"
}

bench() {
    local shape
    record_loop small-loop 100000
    record_loop large-loop 1000000
    compare dump loop dump
    compare export loop export --format chrome -o /dev/stdout
    for shape in flat names deep jobs orphans; do
        "$WEAVE_BUILD/bench/shape_archive" "small-$shape" $shape 100000
        "$WEAVE_BUILD/bench/shape_archive" "large-$shape" $shape 1000000
    done
    for shape in loop flat names deep jobs orphans; do
        compare report $shape report
        compare dashboard $shape --screenshot 200x60
    done
}
