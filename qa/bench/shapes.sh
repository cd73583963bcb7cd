# shellcheck shell=bash
# How report and the dashboard scale with ten times the spans, in the shapes of shape_archive.c.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# cpu_seconds COMMAND...: the median of three runs.
cpu_seconds() {
    local TIMEFORMAT='%3U %3S'
    for _ in 1 2 3; do
        { time "$@" >/dev/null 2>&3; } 3>&2 2>&1 || echo failed
    done | awk '/failed/ { exit 1 } { print $1 + $2 }' >seconds || fail "$* failed"
    median <seconds
}

# compare WHAT SHAPE ARGUMENT...
compare() {
    local small large
    small=$(cpu_seconds pmweave "${@:3}" -a "small-$2")
    large=$(cpu_seconds pmweave "${@:3}" -a "large-$2")
    figure "$1, a million spans, $2" s "$large" "10 x 100,000:" "$(calculate "10 * $small")"
}

bench() {
    local shape
    for shape in flat names deep jobs orphans; do
        "$WEAVE_BUILD/bench/shape_archive" "small-$shape" $shape 100000
        "$WEAVE_BUILD/bench/shape_archive" "large-$shape" $shape 1000000
        compare report $shape report
        compare dashboard $shape --screenshot 200x60
    done
}
