# shellcheck shell=bash
# pmweave dump on an archive, beside pmevent on the same one.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# seconds COMMAND...: the median wall-clock time of three runs.
seconds() {
    local start
    for _ in 1 2 3; do
        start=$EPOCHREALTIME
        "$@" >/dev/null
        calculate "$EPOCHREALTIME - $start"
    done | median
}

bench() {
    local spans=1000000 few=100000 peer format
    "$WEAVE_BUILD/bench/dump_archive" few "$few" records
    assert_equal "$few" "$(pmevent -a few weave.events | grep -c weave.param.name)"
    peer=$(calculate "$few / $(seconds pmevent -a few weave.events)")

    for format in records packed; do
        "$WEAVE_BUILD/bench/dump_archive" "$format" "$spans" "$format"
        assert_equal "$spans" "$(pmweave dump -a "$format" | wc -l)"
        figure "dump of $format as text" spans/s \
            "$(calculate "$spans / $(seconds pmweave dump -a "$format")")" pmevent "$peer"
        figure "dump of $format as JSON" spans/s \
            "$(calculate "$spans / $(seconds pmweave dump -a "$format" --json)")" pmevent "$peer"
    done

    "$WEAVE_BUILD/bench/dump_archive" large $((5 * spans)) packed
    /usr/bin/time -f %M -o large.kb pmweave dump -a large >/dev/null
    /usr/bin/time -f %M -o packed.kb pmweave dump -a packed >/dev/null
    figure "dump's memory for 5 million spans" MB "$(($(<large.kb) / 1024))" "1 million" \
        "$(($(<packed.kb) / 1024))" at_most 1.5
}
