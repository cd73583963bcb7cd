# shellcheck shell=bash
# pmweave report on large traces, beside release 0.2. span_archive.c says what the spans are.
# It needs 11 GB of disk.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

readonly RELEASE=fe32936

# report_cost PMWEAVE SPANS: prints the seconds and the peak MB of a report on the archive SPANS.
report_cost() {
    /usr/bin/time -f '%e %M' -o cost "$1" report -a "$2" --json >report.json
    assert_equal "$2" "$(jq .spans report.json)" "spans in the report"
    awk '{ print $1, $2 * 1024 / 1e6 }' cost
}

build_release() {
    git -C "$SOURCE_ROOT" cat-file -e $RELEASE 2>/dev/null || return 1
    mkdir release
    git -C "$SOURCE_ROOT" archive $RELEASE | tar -x -C release
    env -u MAKEFLAGS make -s -j"$(nproc)" -C release build/stage/bin/pmweave >/dev/null ||
        fail "the release does not build"
}

# cost_column FILE NUMBER
cost_column() {
    cut -d ' ' -f "$2" "$1"
}

bench() {
    local spans=24000000 seconds megabytes
    build_release || echo "git lacks the release, $RELEASE, so there is nothing to compare with"
    "$WEAVE_BUILD/system/span_archive" $spans $spans
    for _ in 1 2 3; do
        report_cost pmweave $spans >>ours
        [[ ! -d release ]] || report_cost release/build/stage/bin/pmweave $spans >>theirs
    done
    seconds=$(cost_column ours 1 | median)
    if [[ -d release ]]; then
        figure "report, 24M spans" s "$seconds" "release 0.2" "$(cost_column theirs 1 | median)" at_most 0.333
    else
        printf '%-46s %10.4g s\n' "report, 24M spans" "$seconds"
    fi
    limit "  its memory" MB "$(cost_column ours 2 | sort -g | tail -1)" 1000

    rm $spans.*
    spans=100000000
    "$WEAVE_BUILD/system/span_archive" $spans $spans
    report_cost pmweave $spans >ours
    megabytes=$(cost_column ours 2)
    figure "report, 100M spans" s "$(cost_column ours 1)" "at the pace of 24M:" "$(calculate "$seconds * 100 / 24")"
    limit "  its memory" MB "$megabytes" 1000
}
