# shellcheck shell=bash
# What benchmarks share, beside the helpers of the system tests.

# shellcheck source=../system/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/lib.sh"

# figure WHAT UNIT OURS PEER PEERS_VALUE [at_most|at_least RATIO]: the ratio is ours / peer's.
figure() {
    awk -v what="$1" -v unit="$2" -v ours="$3" -v peer="$4" -v theirs="$5" -v how="${6-}" \
        -v target="${7-}" 'BEGIN {
        ratio = ours / theirs
        met = how == "at_most" ? ratio <= target : ratio >= target
        sub(/_/, " ", how)
        printf "%-46s %10.4g %-9s %s %.4g, ratio %.3g%s\n", what, ours, unit, peer, theirs, ratio,
            how == "" ? "" : " (" how " " target ": " (met ? "met" : "MISSED") ")" }'
}

# limit WHAT UNIT OURS MOST: for a target that has no peer.
limit() {
    awk -v what="$1" -v unit="$2" -v ours="$3" -v most="$4" 'BEGIN {
        printf "%-46s %10.4g %-9s (at most %s: %s)\n", what, ours, unit, most,
            ours <= most ? "met" : "MISSED" }'
}

# paired WHAT UNIT [MOST]: gives, and judges, the median of the rounds' figures on standard input. The
# range is that median's 95% confidence interval, by the sign test.
paired() {
    local figures count outside row
    mapfile -t figures < <(sort -g)
    count=${#figures[@]}
    outside=$(calculate "int(($count - 1.96 * sqrt($count)) / 2)")
    outside=$((outside > 0 ? outside - 1 : 0))
    row=$(limit "$1" "$2" "${figures[count / 2]}" "${3-}" | sed 's/ *(at most : .*//')
    printf '%s, %.3f to %.3f in %d rounds\n' "$row" \
        "${figures[outside]}" "${figures[count - 1 - outside]}" "$count"
}

# The median of the numbers on standard input.
median() {
    sort -g | awk '{ value[NR] = $1 } END { print value[int((NR + 1) / 2)] }'
}

# In ns, of all its threads.
cpu_of() {
    cat "/proc/$1"/task/*/schedstat | awk '{ total += $1 } END { printf "%.0f", total }'
}

private_memory_of() {
    awk '/^RssAnon/ { print $2 / 1024 }' "/proc/$1/status"
}

# calculate EXPRESSION: in floating point.
calculate() {
    awk "BEGIN { printf \"%.10g\\n\", $1 }"
}
