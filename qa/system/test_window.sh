# shellcheck shell=bash
# Reading a part of an archive, by time or by a filter.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

test_a_window_charges_a_script_nothing_for_the_time_outside_it() {
    local start
    pmweave record -q -o run bash -c 'sleep 0.1; sleep 0.5; sleep 0.1; true'
    start=$(dump run -x 'name == "sleep"' | jq -s 'sort_by(.time_ns)[1].time_ns / 1e9 + 0.1')
    pmweave report -a run --json -S "@$start" -T "@$(jq -n "$start + 0.2")" >report.json
    assert_equal '["sleep"] 200' \
        "$(jq -jc '.critical_path | map(.name), " ", (map(.critical_ns) | add / 1e6 | round)' report.json)"
}

test_a_span_that_has_ended_is_not_running_in_the_dashboard() {
    pmweave record -q -o run bash -c 'sleep 0.5; true'
    assert_contains "$(pmweave -a run -x 'state == "done"' --screenshot 120x40)" sleep
    assert_lacks "$(pmweave -a run -x 'state == "running"' --screenshot 120x40)" sleep
}
