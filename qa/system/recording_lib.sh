# shellcheck shell=bash
# What the tests, the soak and the benchmark of recordings share.

# size_of ARCHIVE: in bytes, of all its files.
size_of() {
    stat -c %s "$1".{[0-9]*,meta,index} | awk '{ total += $1 } END { printf "%.0f\n", total }'
}

# tally ARCHIVE TEXT: the events whose line has TEXT, the events reported lost, and those reports.
tally() {
    pmweave dump -a "$1" --unsorted | cut -c 1-160 | awk -v text="$2" '
        match($0, / LOST /) { reports++; lost += substr($0, RSTART + RLENGTH); next }
        text == "" || index($0, text) { events++ }
        END { printf "%d %d %d\n", events, lost, reports }'
}

# check_with_pcp ARCHIVE...
check_with_pcp() {
    local archive
    for archive; do
        assert_equal "" "$(pmlogcheck "$archive" 2>&1)"
    done
}
